// Sends SensorsPage the events that Bokeh lacks: held buttons, clicks in plain HTML, and uploads.
{
  const HEARTBEAT_INTERVAL_MS = 100
  const MAX_UPLOAD_BYTES = 12e6  // in base64, this fits Bokeh's 20 MB WebSocket message

  const dialog = document.getElementById("dialog")
  const sendMessage = (name, tags) => Bokeh.documents[0]?.get_model_by_name(name).setv({tags})
  // The timestamp makes a repeated request a change, which Bokeh then sends.
  const sendRequest = (...request) => sendMessage("requests", [performance.now(), ...request])

  let classIndex = -1, pressId = 0, pressStartMs = 0
  let activeInput = null  // the key or pointer that is down
  const reportPress = (timeMs) => sendMessage("presses", [classIndex, pressId, (timeMs - pressStartMs) / 1000])
  const endPress = (event) => {
    if (!activeInput) return
    classIndex = -1; activeInput = null
    reportPress(event.timeStamp)
  }
  const startPress = (event, index, input) => {
    endPress(event)
    classIndex = index; activeInput = input; pressId = Date.now(); pressStartMs = event.timeStamp
    reportPress(pressStartMs)
  }
  const findButtonIndex = (event) => {
    const classNames = event.composedPath().map((element) => element.className).join(" ")
    return Number(classNames.match(/\brecord-(\d+)/)?.[1] ?? -1)
  }
  const isTyping = (event) => ["text", "password"].includes(event.composedPath()[0].type)

  addEventListener("pointerdown", (event) => {
    if (event.button !== 0 || findButtonIndex(event) < 0) return
    document.activeElement.blur()  // submits a class name that is being typed
    startPress(event, findButtonIndex(event), `pointer ${event.pointerId}`)
  })
  addEventListener("keydown", (event) => {
    if (isTyping(event) || dialog.open || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return
    const digit = event.code.match(/^(?:Digit|Numpad)([1-9])$/), index = findButtonIndex(event)
    if (digit) startPress(event, digit[1] - 1, event.code)
    else if ([" ", "Enter"].includes(event.key) && index >= 0) startPress(event, index, event.code)
  })
  addEventListener("keyup", (event) => {
    if (event.code === activeInput) endPress(event)
    else if (event.key === "Enter" && isTyping(event)) event.composedPath()[0].blur()  // re-enables the number keys
  })
  for (const type of ["pointerup", "pointercancel"])
    addEventListener(type, (event) => activeInput === `pointer ${event.pointerId}` && endPress(event))
  for (const type of ["blur", "pagehide"]) addEventListener(type, endPress)
  setInterval(() => activeInput && reportPress(performance.now()), HEARTBEAT_INTERVAL_MS)

  addEventListener("click", (event) => {
    const path = event.composedPath(), button = path.find((element) => element.dataset?.action)
    // By a double click's second click, another item may have moved under the pointer.
    if (event.detail > 1 && path.some((element) => element.classList?.contains("removes")))
      return event.stopPropagation()
    if (button) sendRequest(button.dataset.action, Number(button.value))
    if (button?.dataset.action === "view") dialog.showModal()
  }, {capture: true})
  dialog.addEventListener("close", () => sendRequest("view", -1))
  document.getElementById("file").addEventListener("change", ({target}) => {
    const [file] = target.files, reader = new FileReader()
    reader.onload = () => sendRequest("open", file.name, reader.result.split(",")[1] ?? "")
    if (file.size < MAX_UPLOAD_BYTES) reader.readAsDataURL(file)
    else sendRequest("open", file.name, null)
    target.value = ""
  })
}
