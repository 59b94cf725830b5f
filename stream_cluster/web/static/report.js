// Draws whichever report the page's data holds.

import { byId, html, show } from "./dom.js";
import { fitReport } from "./fit.js";
import { surveyReport } from "./survey.js";

const SCALINGS = { standard: "z-scores", log: "z-scores of logarithms", none: "unscaled" };

function drawReport({ fit, survey }) {
  const facts = fit
    ? [fit.facts.algorithm, `${fit.facts.metric} distance`, SCALINGS[fit.facts.scale]]
    : ["How many clusters fit the data"];
  show(
    byId("facts"),
    facts.map((fact) => html("li", {}, fact)),
  );
  show(byId("report"), fit ? fitReport(fit, survey) : surveyReport(survey));
}

drawReport(JSON.parse(byId("data").textContent));
