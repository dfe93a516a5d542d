import { startActions } from "./actions.js";
import { startCalendar } from "./calendar.js";
import { setQuery, startLive } from "./live.js";

startLive();
startActions();
startCalendar();
document.querySelector(".lineage .focus")?.scrollIntoView({ block: "nearest", inline: "center" });

document.addEventListener("input", ({ target }) => {
  if (target.form?.matches("[data-filters]")) setQuery({ [target.name]: target.value, page: "" }, 150);
});
