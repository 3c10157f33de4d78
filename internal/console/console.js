const typing = () => /^(INPUT|SELECT|TEXTAREA)$/.test(document.activeElement.tagName);

addEventListener("keydown", (event) => {
	if (event.key === "Escape") document.activeElement.blur();
	if (typing() || event.ctrlKey || event.metaKey || event.altKey) return;
	const step = {j: 1, k: -1}[event.key];
	if (event.key === "/") {
		event.preventDefault();
		document.getElementById("search").focus();
	} else if (step) {
		const rows = [...document.querySelectorAll(".row")];
		rows[Math.max(rows.indexOf(document.activeElement) + step, 0)]?.focus();
	} else {
		[...document.querySelectorAll("[data-key]")].find((link) => link.dataset.key === event.key)?.click();
	}
});

for (const time of document.querySelectorAll("time")) time.title = new Date(time.dateTime).toLocaleString();

const seconds = document.querySelector("[data-refresh]")?.dataset.refresh;
if (seconds) {
	setInterval(() => {
		const busy = document.activeElement !== document.body || String(getSelection()) || document.querySelector("details[open]");
		if (!document.hidden && !busy) location.reload();
	}, seconds * 1000);
}
