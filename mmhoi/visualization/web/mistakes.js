// The mistakes of `mmhoi report --images`, filtered by model, list, class and kind.
"use strict";

const TRUE_COLOUR = "#4FD1A5";
const FILTERS = ["model", "list", "class", "kind"];
const data = pageData();
const gallery = new Gallery(byId("cases"));

// The tuples are `Case` and `Pair` of mmhoi/evaluation/mistakes.py.
const cases = data.lists.flatMap(([list, models, own]) =>
  own.map(([classId, image, kind, truth, predicted]) => ({
    list,
    models,
    kind,
    class: data.classes[classId],
    top: data.true_pairs[classId],
    image,
    truth,
    predicted,
  })),
);
cases.forEach((one, position) => {
  one.key = position + 1;
});

function truePair([subject, object, name]) {
  return {subject, object, colour: TRUE_COLOUR, tag: plain(name), text: `true: ${plain(name)}`};
}

function predictedPair(pair, model, {list, top}) {
  const who = data.runs.length > 1 ? data.runs[model] : "predicted";
  const colour = data.colours[model];
  if (!pair) return {colour, text: `${who}: nothing`};
  const [subject, object, name, exactScore, rank, overlaps, outcome] = pair;
  const score = String(Number(exactScore.toPrecision(3)));
  const [ofSubject, ofObject] = overlaps.map(overlap => overlap.toFixed(2));
  const place =
    rank && `rank ${commas(rank)}, ${rank > top ? "outside" : "within"} the top ${commas(top)}`;
  const details = [
    [list === "differences" && outcome, place].filter(Boolean).join(": "),
    ofSubject && `overlap: subject ${ofSubject}${ofObject ? `, object ${ofObject}` : ""}`,
  ];
  const detail = details.filter(Boolean).join("\n");
  return {
    subject,
    object,
    colour,
    score,
    detail,
    tag: `${plain(name)} ${score}`,
    text: `${who}: ${plain(name)}`,
  };
}

function toCard(one) {
  return {
    image: toImage(data.images[one.image]),
    heading: `${plain(one.class)}: ${one.kind}`,
    pairs: [
      ...one.predicted.map((pair, n) => predictedPair(pair, one.models[n], one)),
      ...(one.truth.length
        ? one.truth.map(truePair)
        : [{colour: TRUE_COLOUR, text: "true: nothing"}]),
    ],
  };
}

function showMistakes() {
  const [model, list] = FILTERS.map(address.get);
  const compares = list === "differences";
  // The differences repeat the misses, so they are no part of "all".
  const ofModel = cases.filter(one =>
    compares
      ? one.list === list
      : one.list !== "differences" &&
        ["", one.list].includes(list) &&
        ["", data.runs[one.models[0]]].includes(model),
  );
  const fits = key => one => ["", one[key]].includes(address.get(key));
  const items = ofModel.filter(fits("class")).filter(fits("kind"));
  fillSelect(
    byId("model"),
    data.runs.map(name => [name, name]),
    compares ? "" : model,
  );
  byId("model").disabled = compares;
  fillSelect(
    byId("list"),
    [...new Set(data.lists.map(([name]) => name))].map(name => [name, name]),
    list,
  );
  fillSelect(
    byId("class"),
    countedRows(ofModel.filter(fits("kind")).map(one => one.class)),
    address.get("class"),
  );
  fillSelect(
    byId("kind"),
    countedRows(ofModel.filter(fits("class")).map(one => one.kind)),
    address.get("kind"),
  );
  byId("count").value = `${commas(items.length)} shown`;
  const whyEmpty = compares
    ? "Here the two models find the same true pairs."
    : "There are no such mistakes.";
  gallery.show({items, toCard, keyOf: one => one.key}, whyEmpty);
}

// A kind of one list is seldom a kind of the next.
byId("list").addEventListener("change", event => address.set({list: event.target.value, kind: ""}));
for (const key of FILTERS) {
  address.bind(byId(key), key);
  byId(key).addEventListener("change", () => byId("mistakes-section").scrollIntoView());
}
address.watch(FILTERS, showMistakes);

byId("classes").tBodies[0].addEventListener("click", event => {
  const {model = "", list = ""} = event.target.closest("button")?.dataset ?? {};
  address.set({model, list, class: event.target.closest("tr").dataset.class, kind: ""});
  goTo("mistakes");
});
if (FILTERS.some(address.get))
  addEventListener("load", () => byId("mistakes-section").scrollIntoView());
