// Names come from users, so they are only ever set as text, never as markup.
"use strict";

const FINE = new Set(["busy", "idle", "starting", "warming up", "running", "done", "cancelled"]);
const compact = new Intl.NumberFormat("en", { notation: "engineering", maximumSignificantDigits: 3 });
const PREFIXES = { "-3": " m", 0: "", 3: " k", 6: " M", 9: " G", 12: " T", 15: " P" };

function amount(value) {
  return compact.format(value).replace(/E(-?\d+)$/, (whole, power) => PREFIXES[power] ?? whole);
}

function duration(seconds) {
  if (seconds === null) return "";
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

function cell(text, className = "") {
  return Object.assign(document.createElement("td"), { textContent: text, className });
}

function bar(share) {
  const element = cell(`${(100 * share).toFixed(1)}%`, "bar");
  element.prepend(Object.assign(document.createElement("progress"), { value: share }));
  return element;
}

function state(text) {
  return cell(text, FINE.has(text) ? "" : "trouble");
}

function workerCells(worker) {
  const speeds = Object.entries(worker.speeds).map(([kind, speed]) => `${kind}: ${amount(speed)}`);
  return [
    cell(worker.name),
    cell(worker.device && `${worker.device} (${worker.gpu ? "GPU" : worker.architecture})`),
    cell(worker.threads, "number"),
    cell(worker.memory ? `${(worker.memory / 2 ** 30).toFixed(1)} GiB` : "", "number"),
    state(worker.state),
    speeds.length ? cell(speeds.join("\n")) : cell("not measured yet", "faint"),
    bar(worker.share),
  ];
}

function jobCells(job) {
  const where = job.workers.join(", ") || "any worker";
  return [
    cell(job.number, "number"),
    cell(job.label),
    cell(job.device === "auto" ? where : `${where}, ${job.device.toUpperCase()} only`),
    state(job.state),
    bar(job.progress),
    cell(`${job.tasks_done} of ${job.tasks}`, "number"),
    cell(duration(job.seconds), "number"),
    cell(duration(job.seconds_left), "number"),
  ];
}

function fill(id, rows, nothing) {
  const cells = rows.length ? rows : [[Object.assign(cell(nothing, "faint"), { colSpan: 8 })]];
  document.getElementById(id).replaceChildren(...cells.map((each) => {
    const row = document.createElement("tr");
    row.append(...each);
    return row;
  }));
}

async function refresh() {
  const problem = document.getElementById("problem");
  try {
    const status = await (await fetch("gpubio.json", { signal: AbortSignal.timeout(10000) })).json();
    document.getElementById("address").textContent = status.address;
    fill("workers", status.workers.map(workerCells), "No worker has joined.");
    fill("jobs", status.jobs.map(jobCells), "No job has been submitted.");
    problem.hidden = true;
  } catch {
    problem.hidden = false;
  }
  setTimeout(refresh, 1000);
}

refresh();
