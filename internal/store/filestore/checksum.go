package filestore

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// bbolt checks nothing but its headers. So each stored value ends with a checksum of itself
// and its key, which shows a changed byte, and a census of all keys shows one that has gone.

const checksumLen = 4

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// seal returns a copy of the value with its checksum.
func seal(key, value []byte) []byte {
	return bytes.Join([][]byte{value, binary.BigEndian.AppendUint32(nil, checksum(key, value))}, nil)
}

// unseal returns the value, also if it is not whole.
func unseal(key, sealed []byte) (value []byte, whole bool) {
	end := len(sealed) - checksumLen
	if end < 0 {
		return []byte{}, false
	}
	return sealed[:end:end], binary.BigEndian.Uint32(sealed[end:]) == checksum(key, sealed[:end])
}

// census is the number of keys in the data bucket, and the sum of their checksums.
type census struct{ keys, sum uint64 }

func (c *census) add(key []byte)    { c.keys, c.sum = c.keys+1, c.sum+uint64(checksum(key, nil)) }
func (c *census) remove(key []byte) { c.keys, c.sum = c.keys-1, c.sum-uint64(checksum(key, nil)) }

func (c census) encode() []byte {
	return seal(keyCensus, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, c.keys), c.sum))
}

func decodeCensus(sealed []byte) (census, error) {
	value, whole := unseal(keyCensus, sealed)
	if !whole || len(value) != 16 {
		return census{}, damaged("its count of keys is unreadable")
	}
	return census{keys: binary.BigEndian.Uint64(value), sum: binary.BigEndian.Uint64(value[8:])}, nil
}
