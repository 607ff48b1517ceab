// Keeps the status and the report up to date, without loading the page again.
(() => {
  const STATUS_MS = 2000, REPORT_MS = 15000, PATIENCE_MS = 10000;
  let answeredAt = new Date(), reportAt = Date.now(), lastReport = "", lastCondition;

  const status = () => document.getElementById("status");
  const condition = () => status().querySelector("strong").textContent;

  async function get(path) {
    const reply = await fetch(path, {signal: AbortSignal.timeout(PATIENCE_MS)});
    if (!reply.ok) throw new Error(reply.statusText);
    return reply.text();
  }

  function showGone() {
    status().className = "bad gone";
    status().querySelector("strong").textContent = "No answer";
    status().querySelector("span").textContent =
      `The service is stopped or out of reach. This page is as of ${answeredAt.toLocaleString()}.`;
  }

  async function update() {
    lastCondition = condition();
    try {
      status().outerHTML = await get("status");
      answeredAt = new Date();
    } catch {
      return showGone();
    }
    if (condition() === lastCondition && Date.now() < reportAt + REPORT_MS) return;
    const report = await get("report");
    if (report !== lastReport) window.showReport(report);
    [lastReport, reportAt] = [report, Date.now()];
  }

  async function loop() {
    if (!document.hidden) await update().catch(() => {});  // a report that fails is asked for again
    setTimeout(loop, STATUS_MS);
  }
  setTimeout(loop, STATUS_MS);
})();
