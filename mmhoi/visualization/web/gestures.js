// Zooming and moving a picture with a mouse, a wheel or fingers.
"use strict";

const SWIPE = 60; // Pixels.

// `swipe` gets 1 or -1 when a picture that is not zoomed is pulled to the left or to the right.
function followGestures(picture, swipe) {
  const element = picture.element;
  const pointers = new Map();
  let swipeStart = null;

  const placeOf = event => {
    const {left, top, width, height} = element.getBoundingClientRect();
    return [event.clientX - left - width / 2, event.clientY - top - height / 2];
  };
  const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

  element.addEventListener(
    "wheel",
    event => {
      event.preventDefault();
      // A pinch on a touchpad comes as a wheel with Ctrl, in small steps.
      picture.zoomBy(
        Math.exp(-clamp(event.deltaY * (event.ctrlKey ? 5 : 1), -150, 150) / 400),
        placeOf(event),
      );
    },
    {passive: false},
  );

  // Chrome would take a swipe for a fling, and then the next tap as only stopping that.
  element.addEventListener("touchmove", event => event.preventDefault(), {passive: false});

  element.addEventListener("dblclick", event => {
    if (picture.zoom > 1) picture.look(1);
    else picture.zoomBy(3, placeOf(event));
  });

  element.addEventListener("pointerdown", event => {
    if (event.button || event.target.closest(".tag")) return;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, placeOf(event));
    swipeStart = pointers.size === 1 && picture.zoom === 1 ? placeOf(event) : null;
  });

  element.addEventListener("pointermove", event => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    const now = placeOf(event);
    pointers.set(event.pointerId, now);
    const other = [...pointers.values()].find(place => place !== now);
    if (other) picture.zoomBy(distance(now, other) / (distance(before, other) || 1), other);
    else picture.moveBy([now[0] - before[0], now[1] - before[1]]);
  });

  element.addEventListener("pointerup", event => {
    const pull = swipeStart ? swipeStart[0] - placeOf(event)[0] : 0;
    swipeStart = null;
    if (Math.abs(pull) > SWIPE) swipe(Math.sign(pull));
  });
  element.addEventListener("lostpointercapture", event => pointers.delete(event.pointerId));
}
