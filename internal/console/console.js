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

// A search that ran out of time goes on, a part at a time, until it has a page, ends or is stopped.
async function searchOn(progress) {
	const [stop, older, found, outcome] = ["stop", "older", "found", "outcome"].map((id) => document.getElementById(id));
	const stopping = new AbortController();
	let searched = Number(progress.dataset.searched), more = true, ending = "Stopped.";
	stop.onclick = () => stopping.abort();
	[stop.hidden, older.style.display] = [false, "none"];
	try {
		while (more && found.querySelectorAll(".row").length < 50) {
			const answer = await fetch(new URL(older.search, location.origin + location.pathname), {signal: stopping.signal});
			const page = new DOMParser().parseFromString(await answer.text(), "text/html");
			if (!answer.ok) throw new Error(page.getElementById("error")?.textContent ?? answer.statusText);
			const list = found.querySelector(".rows"), next = page.getElementById("older");
			if (list) list.append(...page.querySelectorAll(".rows li"));
			else found.replaceChildren(...page.getElementById("found").children);
			searched += Number(page.getElementById("progress")?.dataset.searched ?? 0);
			progress.querySelector("progress").value = document.getElementById("searched").textContent = searched;
			more = next !== null;
			if (more) older.search = next.getAttribute("href");
		}
		ending = more ? "" : "Done.";
	} catch (error) {
		if (!stopping.signal.aborted) ending = error.message;
	}
	[stop.hidden, older.style.display, outcome.textContent] = [true, more ? "" : "none", ending];
}

const searching = document.querySelector("[data-searching]");
if (searching) searchOn(searching);
