// From the lines of a predictions file to cards, and from a video's hit to its moment.
"use strict";

const SMALL_SUBJECT = 0.2; // Of the image's side. A hit's card looks closer at a smaller one.
const VIDEO_KEY = "V opens the video";

function pairOf({instances}, interaction, colour) {
  const {subject, object, verb, phrase} = interaction;
  const text = phrase ?? plain(`${verb} ${instances[object]?.label ?? ""}`).trim();
  const score = interaction.score?.toFixed(2);
  const tag = `${text} ${score ?? ""}`.trim();
  return {
    subject: instances[subject].bbox,
    object: instances[object]?.bbox,
    colour,
    text,
    score,
    tag,
  };
}

// As 1:02:03.4, or 2:03.4.
function clock(seconds) {
  const tenths = Math.round(10 * seconds);
  const [hours, minutes] = [Math.floor(tenths / 36000), Math.floor(tenths / 600) % 60];
  const rest = ((tenths % 600) / 10).toFixed(1).padStart(4, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

// Of a hit's interactions, the first is bold, and only the viewer lists the rest.
function hitCard(line, interactions, urls) {
  const {file_name, width, height, time} = line;
  const pairs = interactions.map((one, n) => ({
    ...pairOf(line, one, COLOURS[n % COLOURS.length]),
    faint: n > 0,
  }));
  const name = time === undefined ? file_name : `${file_name} at ${clock(time)}`;
  const isSmall = sizeOf(pairs[0].subject) < SMALL_SUBJECT * Math.max(width, height);
  return {
    image: {name, width, height, ...urls(isSmall)},
    pairs,
    listedOnCard: 1,
    closeUp: isSmall && grown(pairs[0].subject, sizeOf(pairs[0].subject) / 2),
  };
}

// Shows the video in the viewer, stopped at its moment. If the browser cannot play it, it takes
// the {url, time} of `convert`.
function videoButton(url, time, convert) {
  const words = make("span", {}, `Open the video at ${clock(time)}`);
  const problem = make("div", {class: "note", role: "status"});
  const showFrame = () => {
    viewer.putOnStage(viewer.picture.element);
    words.textContent = `Open the video at ${clock(time)}`;
  };
  const showVideo = (source, onError) => {
    const video = make("video", {
      controls: "",
      playsinline: "",
      src: `${source.url}#t=${source.time}`,
    });
    // With a codec that it lacks, a browser may play the sound alone.
    const fail = () => video.isConnected && onError(video);
    video.addEventListener("error", fail);
    video.addEventListener("loadedmetadata", () => video.videoWidth || fail());
    viewer.putOnStage(video);
    words.textContent = "Back to the hit";
  };
  const giveUp = message => {
    showFrame();
    problem.textContent = message;
  };
  const cannotPlay = () => giveUp("This browser cannot play the file, or it has moved.");
  const tryConverted = async video => {
    try {
      const converted = await convert();
      if (video.isConnected) showVideo(converted, cannotPlay);
    } catch (error) {
      if (video.isConnected) giveUp(error.message);
    }
  };
  const click = () =>
    viewer.picture.element.isConnected
      ? showVideo({url, time}, convert ? tryConverted : cannotPlay)
      : showFrame();
  return make(
    "div",
    {class: "video"},
    make("button", {click, "data-key": "v"}, icon("play"), words),
    problem,
  );
}
