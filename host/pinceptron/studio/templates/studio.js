// What both pages need of the browser, and Bokeh lacks.
function showDisconnected() {
  document.getElementById("disconnected").hidden = false
  document.querySelector("main").inert = true
  for (const name of ["board", "footer"]) document.getElementById(name).hidden = true
}
function markPressedButtons() {
  for (const root of document.querySelectorAll("[data-root-id] > .bk-RadioButtonGroup"))
    for (const button of root.shadowRoot.querySelectorAll("button"))
      button.ariaPressed = button.classList.contains("bk-active")
}
addEventListener("click", markPressedButtons)
addEventListener("pageshow", (event) => event.persisted && location.reload())
