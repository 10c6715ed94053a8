// The shapes on a picture: a solid subject, a dashed object, an arrow between, and a tag.
// Boxes are x1, y1, x2, y2 in the screen's pixels, so lines and letters keep their size.
"use strict";

const COLOURS = ["#FFD43B", "#56B4E9", "#4FD1A5", "#FF9F5A", "#E39BC4", "#C3E66B", "#B4A7F5"];
const TINY = 14; // An object below this size gets a ring.
const SMALL = 60; // Tags keep off an object below this size.
const TAG_HEIGHT = 21;
const TAG_SHARE = 0.1; // Of the frame, that tags may cover.
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = "600 13px system-ui, sans-serif";

const centreOf = ([x1, y1, x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];
const sizeOf = ([x1, y1, x2, y2]) => Math.max(x2 - x1, y2 - y1);
const grown = ([x1, y1, x2, y2], by) => [x1 - by, y1 - by, x2 + by, y2 + by];
const touch = (a, b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];

function outlined(d, kind = "") {
  return [make("path", {d, class: `shadow ${kind}`}), make("path", {d, class: kind})];
}

// The line lies outside the box, so that it hides nothing of a small object.
function boxShapes(box, kind) {
  const [x1, y1, x2, y2] = grown(box, 2);
  return outlined(`M${x1} ${y1}H${x2}V${y2}H${x1}Z`, kind);
}

// A large box that ends at the frame's edge moves in a little, or its line would not show.
function offTheEdges(box, size) {
  if (sizeOf(box) < SMALL) return box;
  return box.map((value, n) => {
    const inside = clamp(value, 3, size[n % 2] - 3);
    return Math.abs(inside - value) < 10 ? inside : value;
  });
}

// The room that nothing else is drawn in: a tiny object's ring, or else its box.
function roomOf(object) {
  return sizeOf(object) < TINY ? grown([...centreOf(object), ...centreOf(object)], TINY) : object;
}

// The arrow stops short of the object, unless it starts inside a large one.
function arrowShapes(subject, object) {
  const [x1, y1] = centreOf(subject);
  const [cx, cy] = centreOf(object);
  const room = grown(roomOf(object), 5);
  const reach = Math.max(Math.abs(x1 - cx) / (room[2] - cx), Math.abs(y1 - cy) / (room[3] - cy));
  if (reach <= 1 && sizeOf(object) < SMALL) return [];
  const share = reach > 1 ? 1 - 1 / reach : 1;
  const [x2, y2] = [x1 + share * (cx - x1), y1 + share * (cy - y1)];
  if (Math.hypot(x2 - x1, y2 - y1) < 12) return [];
  const angle = Math.atan2(y2 - y1, x2 - x1);
  const barb = turn => `${x2 - 10 * Math.cos(angle + turn)} ${y2 - 10 * Math.sin(angle + turn)}`;
  return outlined(`M${x1} ${y1}L${x2} ${y2}M${barb(0.45)}L${x2} ${y2}L${barb(-0.45)}`, "arrow");
}

function pairShapes(subject, object) {
  if (!object) return boxShapes(subject, "subject");
  const [cx, cy] = centreOf(object);
  const mark =
    sizeOf(object) < TINY
      ? outlined(`M${cx - TINY} ${cy}a${TINY} ${TINY} 0 1 0 0 -.01`, "object")
      : boxShapes(object, "object");
  return [...boxShapes(subject, "subject"), ...mark, ...arrowShapes(subject, object)];
}

// Returns a function that says how much larger to draw a box, so that each of its colours shows.
function gapMaker() {
  const colours = new Map();
  return (box, colour) => {
    const own = (colours.get(String(box)) ?? new Set()).add(colour);
    colours.set(String(box), own);
    return 3 * Math.min([...own].indexOf(colour), 2);
  };
}

// Returns a function that makes a tag beside a box, or null if no place near it is free.
function tagMaker(width, height, objects) {
  const taken = objects.filter(box => sizeOf(box) < SMALL).map(box => grown(roomOf(box), 2));
  let room = TAG_SHARE * width * height;
  return (text, box, isBelow) => {
    if (room < 0 || !touch(box, [0, 0, width, height])) return null;
    const length = ruler.measureText(text).width + 12;
    const x = clamp(box[0] - 3, 0, width - length);
    const step = TAG_HEIGHT + 1;
    const start = clamp(isBelow ? box[3] + 4 : box[1] - 2 - step, 0, height - step);
    const place = [0, 1, -1, 2, -2, 3, -3]
      .map(line => start + line * (isBelow ? step : -step))
      .map(y => [x, y, x + length, y + TAG_HEIGHT])
      .find(one => one[1] >= 0 && one[3] <= height && !taken.some(other => touch(one, other)));
    if (!place) return null;
    taken.push(place);
    room -= length * TAG_HEIGHT;
    return make(
      "g",
      {class: "tag", transform: `translate(${x} ${place[1]})`},
      make("rect", {width: length, height: TAG_HEIGHT, rx: 5}),
      make("text", {x: 6, y: 15}, text),
    );
  };
}
