// Controls that step through a fit's iterations, and end on the finished model.

import { html, prefersStillness, show } from "../common/dom.js";

const WHOLE_RUN_MS = 9000;

/** `onFrame(index)` is called with each index into `labels`. It starts on the last. */
export function playback(labels, onFrame) {
  const last = labels.length - 1;
  const slider = html("input", { type: "range", min: 0, max: last, value: last, "aria-label": "Iteration" });
  const button = html("button", { type: "button", class: "button" });
  const caption = html("span", { class: "number" });
  const frameMs = Math.min(700, Math.max(WHOLE_RUN_MS / labels.length, prefersStillness() ? 700 : 0));
  let timer = null;

  function goTo(index) {
    slider.value = index;
    slider.setAttribute("aria-valuetext", labels[index]);
    show(caption, labels[index]);
    onFrame(index);
    if (index === last) pause();
  }

  function pause() {
    clearInterval(timer);
    timer = null;
    show(button, "Play the fit");
  }

  function play() {
    show(button, "Pause");
    timer = setInterval(() => goTo(slider.valueAsNumber + 1), frameMs);
    if (slider.valueAsNumber === last) goTo(0);
  }

  button.addEventListener("click", () => (timer ? pause() : play()));
  slider.addEventListener("input", () => {
    pause();
    goTo(slider.valueAsNumber);
  });
  goTo(last);
  return html("div", { class: "playback" }, button, slider, caption);
}
