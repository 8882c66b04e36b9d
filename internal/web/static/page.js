// Every page works without this file. It adds two comforts.

// The server prints times in the zone that this cookie names.
const zone = "databucket_zone=" + Intl.DateTimeFormat().resolvedOptions().timeZone;
const hasZone = () => document.cookie.split("; ").includes(zone);
if (!hasZone()) {
  document.cookie = zone + "; path=/; max-age=31536000; samesite=lax" + (location.protocol === "https:" ? "; secure" : "");
  if (hasZone() && "reloadable" in document.body.dataset) location.reload();
}

// The slash key goes to the search box.
document.addEventListener("keydown", (event) => {
  const box = document.querySelector("input[type=search]");
  if (box && event.key === "/" && !event.ctrlKey && !event.metaKey && !event.target.matches("input, textarea")) {
    event.preventDefault();
    box.select();
  }
});
