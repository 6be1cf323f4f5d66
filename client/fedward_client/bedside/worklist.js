const ward = document.getElementById("ward");

function filter() {
  let shown = 0;
  for (const patient of document.querySelectorAll(".patient")) {
    patient.hidden = ward.value !== "" && patient.dataset.ward !== ward.value;
    shown += !patient.hidden;
  }
  document.getElementById("count").textContent = `${shown.toLocaleString("en")} patient${shown === 1 ? "" : "s"}`;
}

if (ward) {
  ward.addEventListener("change", filter);
  addEventListener("pageshow", filter); // A browser may bring the last choice back.
}
