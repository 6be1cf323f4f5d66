"use strict";

const OUTCOMES = ["tp", "fn", "fp", "tn"];
const round = (value) => value.toLocaleString("en", Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
const percent = (share) => `${round(100 * share)}%`;
const lowestAt = (values) => values.indexOf(Math.min(...values));

function explore(form) {
  const { rows, rate, curve, counted } = JSON.parse(form.dataset.counts);
  const fields = form.elements;
  const read = (name) => fields[name].valueAsNumber || 0;
  const cost = (outcome) => read(`${outcome}_money`) + read(`${outcome}_qalys`) * read("willingness");
  const shares = curve.map(([, fp, tp]) => ({ tp: tp / rows, fn: rate - tp / rows, fp: fp / rows, tn: 1 - rate - fp / rows }));
  const total = (share) => OUTCOMES.reduce((sum, outcome) => sum + share[outcome] * cost(outcome), 0);
  const harms = (of) => [of("fp") - of("tn"), of("fn") - of("tp")];

  // With true risks, treating pays from the risk at which the two expected harms are equal.
  function findBest() {
    const [over, under] = harms(cost);
    if (over <= 0 || under <= 0) {
      fields.verdict.value = "There is no best threshold: each mistake must cost more than the right decision for that patient.";
      return;
    }
    const best = over / (over + under);
    const cheapest = curve[lowestAt(shares.map((share, i) => (curve[i][0] > counted ? Infinity : total(share))))][0];
    fields.threshold.value = lowestAt(curve.map(([threshold]) => Math.abs(threshold - best)));
    fields.verdict.value = `If the risks are true, the best threshold is ${percent(best)}. ` +
      (best > counted ? "" : `In hindsight, ${percent(cheapest)} would have cost least for these patients.`);
  }

  function showChosen() {
    const share = shares[read("threshold")];
    const threshold = curve[read("threshold")][0];
    const odds = threshold / (1 - threshold);
    fields.chosen.value = percent(threshold);
    for (const outcome of OUTCOMES) {
      fields[outcome].value = Math.round(Math.max(1000 * share[outcome], 0));
      form.querySelector(`.split .${outcome}`).style.flexGrow = Math.max(1000 * share[outcome], 0);
    }
    const [overMoney, underMoney] = harms((outcome) => read(`${outcome}_money`));
    const [overQalys, underQalys] = harms((outcome) => read(`${outcome}_qalys`));
    const willingness = (odds * underMoney - overMoney) / (overQalys - odds * underQalys);
    const under = harms(cost)[1];
    fields.implied.value = [
      `This threshold holds one undertreated patient to be as bad as ${round(1 / odds)} overtreated.`,
      Number.isFinite(willingness) && willingness >= 0 ? `It is the best at a willingness to pay of ${round(willingness)} for one QALY.` : "",
      under > 0 ? `At the willingness entered, it means paying ${round(odds * under)} to avoid one needless treatment.` : "",
      `The mean cost is ${round(total(share))} a case.`,
      threshold > counted ? `Too few patients have a risk over ${percent(counted)} to count them apart, so these numbers are estimates.` : "",
    ].join(" ");
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", (event) => {
    if (event.target !== fields.threshold) findBest();
    showChosen();
  });
  findBest();
  showChosen();
}

document.querySelectorAll(".explorer").forEach(explore);

for (const heading of document.querySelectorAll("body > section > h2")) {
  const link = Object.assign(document.createElement("a"), { href: `#${heading.parentElement.id}`, textContent: heading.textContent });
  document.querySelector("nav")?.append(link);
}

addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((details) => (details.open = true)));
