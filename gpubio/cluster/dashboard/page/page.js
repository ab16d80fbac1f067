// Names come from users, so they are only ever set as text, never as markup.
"use strict";

const FINE = new Set(["busy", "idle", "starting", "warming up", "left", "running", "done", "cancelled"]);
const clock = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
});

function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

function count(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

// A row is a list of cells, and a cell a list of lines. A line without text is left out.
const line = (text, className = "") => ({ text: String(text), className });
const faint = (text) => line(text, "faint");
const bar = (share) => ({ ...line(`${(100 * share).toFixed(1)}%`, "bar"), share });
const state = (text) => line(text, FINE.has(text) ? "" : "trouble");

function workerRow(worker) {
  const kind = !worker.gpu ? worker.architecture : worker.device.includes("opencl:") ? "OpenCL" : "GPU";
  const size = [count(worker.threads, "thread"), worker.memory && `${(worker.memory / 2 ** 30).toFixed(1)} GiB`];
  const rates = Object.entries(worker.rates).map(([stage, rate]) => line(`${stage}: ${rate}`));
  return [`worker ${worker.name}`, [
    [line(worker.name, "name"), faint(worker.device && `${worker.device} (${kind})`), faint(size.filter(Boolean).join(", "))],
    [state(worker.state)],
    rates.length ? rates : [faint("not measured yet")],
    [bar(worker.share)],
  ]];
}

function lostRow(worker) {
  const redone = worker.redone.map((each) => line(`${count(each.tasks, `${each.stage} task`)} of job ${each.job} redone`));
  return [`lost ${worker.name} ${worker.time}`, [
    [line(worker.name, "name"), faint(worker.device)],
    [state(worker.state), faint(clock.format(1000 * worker.time))],
    redone.length ? redone : [faint("nothing had to be redone")],
    [],
  ]];
}

function jobRow(job) {
  const limits = [job.workers.join(", "), job.device !== "auto" && `${job.device.toUpperCase()} only`].filter(Boolean);
  const stages = job.stages.map((each) => faint(`${each.name}: ${each.tasks_done} of ${each.tasks}`));
  return [`job ${job.number}`, [
    [line(job.number)],
    [line(job.label, "name"), faint(job.input), faint(limits.length ? `on ${limits.join(", ")}` : ""), line(job.error, "trouble")],
    [line(clock.format(1000 * job.started)), faint(job.user)],
    [state(job.state)],
    [job.state === "failed" ? line("") : bar(job.progress), ...stages, line(job.tasks_redone ? `${count(job.tasks_redone, "task")} redone` : "")],
    [line(duration(job.seconds)), faint(job.seconds_left === null ? "" : `${duration(job.seconds_left)} left`)],
  ]];
}

// Only what has changed is touched, so that a selection survives.
function show(cell, lines) {
  lines = lines.filter((each) => each.text);
  while (cell.children.length > lines.length) cell.lastChild.remove();
  lines.forEach(({ text, className, share }, place) => {
    let element = cell.children[place];
    if (element?.className !== className) {
      const fresh = Object.assign(document.createElement("div"), { className });
      fresh.append(...(share === undefined ? [] : [document.createElement("progress")]), "");
      element ? element.replaceWith(fresh) : cell.append(fresh);
      element = fresh;
    }
    if (element.lastChild.data !== text) element.lastChild.data = text;
    if (share !== undefined) element.firstChild.value = share;
  });
}

function fill(id, rows, nothing) {
  const body = document.getElementById(id);
  const wanted = new Map(rows.length ? rows : [["nothing", [[faint(nothing)]]]]);
  for (const row of [...body.rows]) if (!wanted.has(row.dataset.key)) row.remove();
  const shown = new Map([...body.rows].map((row) => [row.dataset.key, row]));
  [...wanted].forEach(([key, cells], place) => {
    const row = shown.get(key) ?? document.createElement("tr");
    row.dataset.key = key;
    if (body.rows[place] !== row) body.insertBefore(row, body.rows[place] ?? null);
    cells.forEach((lines, column) => show(row.cells[column] ?? row.insertCell(), lines));
    if (cells.length === 1) row.cells[0].colSpan = 6;
  });
}

async function refresh() {
  const [problem, address] = ["problem", "address"].map((id) => document.getElementById(id));
  try {
    const status = await (await fetch("gpubio.json", { signal: AbortSignal.timeout(10000) })).json();
    if (address.textContent !== status.address) address.textContent = status.address;
    fill("workers", [...status.workers.map(workerRow), ...status.lost.map(lostRow)], "No worker has joined.");
    fill("jobs", status.jobs.map(jobRow), "No job has been submitted.");
    problem.hidden = true;
  } catch {
    problem.hidden = false;
  }
  setTimeout(refresh, 1000);
}

refresh();
