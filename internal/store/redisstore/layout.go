package redisstore

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hookguard/hookguard/idempotency"
	"github.com/hookguard/hookguard/internal/event"
)

// layout carries a struct between Go and Lua. Both sides' code for it comes from the
// struct's own fields, so neither knows a position. Lua has the names in snake case.
//
// A []byte field travels as an argument of its own, so that Lua doesn't copy it. All others are packed
// into one, in the form of Lua's struct library, which Redis takes much faster than the same values apart.
type layout[T any] struct {
	format        string
	packed, apart []field
}

type field struct {
	index []int
	name  string
	kind  fieldKind
}

type fieldKind int

const (
	textField fieldKind = iota // must have no zero byte
	flagField
	numberField
	durationField // microseconds, or NEVER
	digestField
	bytesField
)

var (
	formats   = [...]string{textField: "s", flagField: "B", numberField: "d", durationField: "d", digestField: "c16", bytesField: ""}
	wordStart = regexp.MustCompile(`\B[A-Z]`)
)

func kindOf(t reflect.Type) fieldKind {
	switch {
	case t == reflect.TypeFor[time.Duration]():
		return durationField
	case t == reflect.TypeFor[idempotency.Digest]():
		return digestField
	case t == reflect.TypeFor[[]byte]():
		return bytesField
	case t.Kind() == reflect.String:
		return textField
	case t.Kind() == reflect.Bool:
		return flagField
	}
	return numberField
}

func layoutOf[T any]() layout[T] {
	l := layout[T]{format: "<"}
	for _, declared := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if declared.Anonymous {
			continue
		}
		f := field{index: declared.Index, name: strings.ToLower(wordStart.ReplaceAllString(declared.Name, "_$0")), kind: kindOf(declared.Type)}
		l.format += formats[f.kind]
		if f.kind == bytesField {
			l.apart = append(l.apart, f)
		} else {
			l.packed = append(l.packed, f)
		}
	}
	return l
}

// width is the number of arguments, or of items in a reply, that one value takes.
func (l layout[T]) width() int { return 1 + len(l.apart) }

const never = -1

// encode appends the value's arguments.
func (l layout[T]) encode(args []any, value *T) []any {
	args = append(args, l.pack(value))
	for _, f := range l.apart {
		args = append(args, reflect.ValueOf(value).Elem().FieldByIndex(f.index).Bytes())
	}
	return args
}

func (l layout[T]) pack(value *T) []byte {
	v, packed := reflect.ValueOf(value).Elem(), make([]byte, 0, 12*len(l.packed))
	for _, f := range l.packed {
		packed = f.pack(packed, v.FieldByIndex(f.index))
	}
	return packed
}

func (f field) pack(packed []byte, v reflect.Value) []byte {
	switch f.kind {
	case textField:
		return append(append(packed, v.String()...), 0)
	case digestField:
		return append(packed, v.Bytes()...)
	case flagField:
		if v.Bool() {
			return append(packed, 1)
		}
		return append(packed, 0)
	}
	n := v.Int()
	if f.kind == durationField {
		n = micros(time.Duration(n))
	}
	return binary.LittleEndian.AppendUint64(packed, math.Float64bits(float64(n)))
}

func micros(d time.Duration) int64 {
	if d == event.Never {
		return never
	}
	return d.Microseconds()
}

// decode reads what the Lua function of luaWriter returned.
func (l layout[T]) decode(parts reply) (value T) {
	v, packed := reflect.ValueOf(&value).Elem(), parts.text(0)
	for _, f := range l.packed {
		packed = f.unpack(packed, v.FieldByIndex(f.index))
	}
	for i, f := range l.apart {
		if text, present := parts[1+i].(string); present {
			v.FieldByIndex(f.index).SetBytes([]byte(text))
		}
	}
	return value
}

func (f field) unpack(packed string, v reflect.Value) (rest string) {
	switch f.kind {
	case textField:
		text, rest, _ := strings.Cut(packed, "\x00")
		v.SetString(text)
		return rest
	case digestField:
		return packed[copy(v.Bytes(), packed):]
	case flagField:
		v.SetBool(packed[0] == 1)
		return packed[1:]
	}
	n := int64(math.Float64frombits(binary.LittleEndian.Uint64([]byte(packed[:8]))))
	switch {
	case f.kind != durationField:
		v.SetInt(n)
	case n == never:
		v.SetInt(int64(event.Never))
	default:
		v.SetInt(n * int64(time.Microsecond))
	}
	return packed[8:]
}

// luaTable returns the statements that unpack the Lua expression `packed`, and return a table of the fields.
// A flag that is not set is left out, since a table of over 16 or 32 entries takes Redis twice the memory.
func (l layout[T]) luaTable(packed string) string {
	var names, entries, flags []string
	for _, f := range l.packed {
		if names = append(names, f.name); f.kind == flagField {
			flags = append(flags, fmt.Sprintf("if %s == 1 then t.%[1]s = true end", f.name))
		} else {
			entries = append(entries, f.name+" = "+f.name)
		}
	}
	for i, f := range l.apart {
		entries = append(entries, fmt.Sprintf("%s = ARGV[at + %d]", f.name, i+1))
	}
	if len(names) == 0 {
		return "return {" + strings.Join(entries, ", ") + "}"
	}
	return fmt.Sprintf("local %s = struct.unpack('%s', %s) local t = {%s} %s return t",
		strings.Join(names, ", "), l.format, packed, strings.Join(entries, ", "), strings.Join(flags, " "))
}

// luaPacked returns the expression that packs the table t. What t lacks is zero.
func (l layout[T]) luaPacked() string {
	values := []string{"'" + l.format + "'"}
	for _, f := range l.packed {
		switch f.kind {
		case flagField:
			values = append(values, "t."+f.name+" and 1 or 0")
		case textField:
			values = append(values, "t."+f.name+" or ''")
		case digestField:
			values = append(values, "t."+f.name+" or NO_PATH")
		default:
			values = append(values, "t."+f.name+" or 0")
		}
	}
	return "struct.pack(" + strings.Join(values, ", ") + ")"
}

// luaReader defines read_args(at), which reads one value from ARGV, and ARGS_WIDTH, the number of arguments that it takes.
func (l layout[T]) luaReader() string {
	return fmt.Sprintf("local ARGS_WIDTH = %d\nlocal function read_args(at) %s end\n", l.width(), l.luaTable("ARGV[at]"))
}

// luaWriter defines a function that appends a table to a list, in the form that decode reads, and returns the list.
func (l layout[T]) luaWriter(name string) string {
	statements := "list[#list + 1] = " + l.luaPacked()
	for _, f := range l.apart {
		statements += " list[#list + 1] = t." + f.name + " or false"
	}
	return fmt.Sprintf("local function %s(list, t) %s return list end\n", name, statements)
}

// luaCodec defines pack_<name> and unpack_<name>, for a value that the scripts store.
func (l layout[T]) luaCodec(name string) string {
	return fmt.Sprintf("local function pack_%s(t) return %s end\n", name, l.luaPacked()) + l.luaUnpacker(name)
}

func (l layout[T]) luaUnpacker(name string) string {
	return fmt.Sprintf("local function unpack_%s(packed) %s end\n", name, l.luaTable("packed"))
}

// zeroBytesFrom returns how many bytes the packed fields take, from the named one on, if they are all zero.
func (l layout[T]) zeroBytesFrom(name string) int {
	var packed []byte
	v := reflect.ValueOf(new(T)).Elem()
	for _, f := range l.packed[slices.IndexFunc(l.packed, func(f field) bool { return f.name == name }):] {
		packed = f.pack(packed, v.FieldByIndex(f.index))
	}
	return len(packed)
}
