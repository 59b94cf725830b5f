// Draws whichever report the page's data holds.

import { byId, html, show } from "../common/dom.js";
import { accountOf } from "./account.js";
import { fitReport } from "./fit.js";
import { surveyReport } from "./survey.js";

const SCALINGS = { auto: "each column scaled to suit it", standard: "z-scores", log: "z-scores of logarithms", none: "unscaled" };

function drawReport({ fit, survey, file }) {
  const facts = fit
    ? [fit.facts.algorithm, `${fit.facts.metric} distance`, SCALINGS[fit.facts.scale]]
    : ["How many clusters fit the data"];
  show(
    byId("facts"),
    facts.map((fact) => html("li", {}, fact)),
  );
  show(byId("report"), fit ? fitReport(fit, survey, file) : surveyReport(survey), file && accountOf(file));
}

// Before the figures' own listeners, which then redraw them at the paper's width.
addEventListener("beforeprint", () => document.documentElement.classList.add("printing"));
addEventListener("afterprint", () => document.documentElement.classList.remove("printing"));
drawReport(JSON.parse(byId("data").textContent));
