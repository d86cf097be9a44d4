// Every text of a run goes in through textContent, and so stays text.
(() => {
  const ROWS_SHOWN = 15;
  const [ID, ATTACK, BUDGET, MODEL, VERDICT, LOST, WER, SNR, HEARD, CLEAN, CLEAN_FILE, FILE, CARD] = Array(13).keys();
  const all = window.asradvExamples ?? [];
  const byId = id => document.getElementById(id);
  const table = byId("examples"), headings = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator(undefined, { numeric: true });
  let sorted = all, matching = all, first = 0, chosen = null;

  const add = (parent, tag, text = "", className = "") =>
    Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text, className });
  const number = (value, unit = "") => (Number.isFinite(value) ? value + unit : "");

  function draw() {
    table.tBodies[0].replaceChildren();
    for (const row of matching.slice(first, first + ROWS_SHOWN)) {
      const line = add(table.tBodies[0], "tr", "", row === chosen ? "chosen" : "");
      const texts = [row[ID], row[ATTACK], number(row[BUDGET]), row[MODEL], row[VERDICT],
        number(row[LOST], "%"), number(row[WER], "%"), number(row[SNR]), row[HEARD].slice(0, 160)];
      texts.forEach((text, column) => (add(line, "td", text).dataset.label = headings[column].textContent));
      line.tabIndex = 0;
      line.onclick = () => show(row);
      line.onkeydown = event => event.key === "Enter" && show(row);
    }
    const last = Math.min(first + ROWS_SHOWN, matching.length);
    byId("count").textContent = `${Math.min(first + 1, last)} to ${last} of ${matching.length}`;
    byId("previous").disabled = first === 0;
    byId("next").disabled = last === matching.length;
  }

  const choices = [...document.querySelectorAll("select[data-column]")];
  function filter() {
    const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
    const set = choices.filter(choice => choice.selectedIndex);
    matching = sorted.filter(row => {
      row.text ??= [ID, ATTACK, MODEL, VERDICT, HEARD, CLEAN].map(column => row[column]).join("\n").toLowerCase();
      return words.every(word => row.text.includes(word))
        && set.every(choice => String(row[choice.dataset.column]) === choice.value);
    });
    first = 0;
    draw();
  }

  function sort(column) {
    const sign = headings[column].ariaSort === "ascending" ? -1 : 1;
    headings.forEach(heading => heading.removeAttribute("aria-sort"));
    headings[column].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const order = typeof all[0]?.[column] === "string" ? collator.compare : (a, b) => (a || 0) - (b || 0) || 0;
    sorted = [...all].sort((a, b) => sign * order(a[column], b[column]));
    filter();
  }

  // An example with no card of its own gets its transcripts and players.
  function plainCard(row) {
    const card = byId("plain"), text = add(document.createDocumentFragment(), "div");
    add(text, "h3", `${row[ID]} `).append(add(text, "small", row[ATTACK]));
    for (const other of all.filter(other => other[FILE] === row[FILE])) {
      const heard = add(text, "div", "", "heard");
      add(heard, "b", `${other[MODEL]} `);
      add(heard, "span", other[VERDICT], `badge ${other[VERDICT]}`);
      for (const [label, column] of [["clean", CLEAN], ["attacked", HEARD]]) {
        add(heard, "p", other[column]).prepend(add(heard, "small", label));
      }
    }
    const players = add(text, "div", "", "players");
    for (const [label, column] of [["clean", CLEAN_FILE], ["adversarial", FILE]]) {
      const player = add(players, "div");
      add(player, "small", label);
      Object.assign(add(player, "audio"), { controls: true, preload: "none", src: row[column] });
    }
    card.replaceChildren(text);
    return card;
  }

  function open(card) {
    document.querySelectorAll("audio").forEach(player => player.pause());
    document.querySelectorAll("article.open").forEach(other => other.classList.remove("open"));
    card?.classList.add("open");
  }

  function show(row) {
    const own = document.querySelector(`a[name="example-${row[CARD]}"]`)?.closest("article");
    if (row[CARD] !== null && !own) {
      const page = Math.floor(row[CARD] / table.dataset.perPage) + 1;
      location.href = `report${page > 1 ? `-${page}` : ""}.html#example-${row[CARD]}`;
      return;
    }
    chosen = row;
    draw();
    open(own ?? plainCard(row));
    document.querySelector("article.open").scrollIntoView({ block: "nearest" });
  }

  for (const choice of choices) {
    const values = [...new Set(all.map(row => String(row[choice.dataset.column])))].filter(value => value !== "NaN");
    values.forEach(value => choice.add(new Option(value, value)));
    choice.hidden = values.length < 2;
    choice.onchange = filter;
  }
  headings.forEach((heading, column) => (heading.onclick = () => sort(column)));
  byId("filter").oninput = filter;
  byId("previous").onclick = () => { first -= ROWS_SHOWN; draw(); };
  byId("next").onclick = () => { first += ROWS_SHOWN; draw(); };

  document.addEventListener("play", event => {
    document.querySelectorAll("audio").forEach(player => player === event.target || player.pause());
  }, true);
  for (const box of document.querySelectorAll("input[data-amplified]")) {
    const player = box.closest("div").querySelector("audio"), plain = player.getAttribute("src");
    box.onchange = () => (player.src = box.checked ? box.dataset.amplified : plain);
  }

  document.body.classList.add("scripted");
  const linked = [...document.querySelectorAll("article a[name]")].find(mark => `#${mark.name}` === location.hash);
  open(linked?.closest("article") ?? document.querySelector("article"));
  linked?.scrollIntoView();
  filter();
})();
