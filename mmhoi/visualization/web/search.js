// The page of `mmhoi search`: hits, filtered by phrase and file name.
"use strict";

const FILTERS = ["phrase", "file"];
const lines = pageData().map((line, position) => ({...line, key: position + 1}));
const gallery = new Gallery(byId("gallery"));

const fitting = line =>
  line.interactions.filter(one => ["", one.phrase].includes(address.get("phrase")));

function toCard(line) {
  const card = hitCard(line, fitting(line), () => ({url: line.image}));
  if (!line.video) return card;
  return {
    ...card,
    keys: [VIDEO_KEY],
    actions: isLarge => isLarge && videoButton(line.video, line.time),
  };
}

function showHits() {
  const part = address.get("file").trim().toLowerCase();
  const named = lines.filter(line => line.file_name.toLowerCase().includes(part));
  const phrases = named.flatMap(line => [...new Set(line.interactions.map(one => one.phrase))]);
  fillSelect(byId("phrase"), countedRows(phrases), address.get("phrase"));
  const items = named
    .filter(line => fitting(line).length)
    .sort((a, b) => fitting(b)[0].score - fitting(a)[0].score);
  byId("count").value = `${commas(items.length)} of ${counted(lines.length, "hit")}`;
  gallery.show(
    {items, toCard, keyOf: line => line.key},
    lines.length ? "No hit fits these filters." : "Nothing was found.",
  );
}

for (const key of FILTERS) address.bind(byId(key), key);
address.watch(FILTERS, showHits);
