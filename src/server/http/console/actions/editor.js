// A letter's value as bytes: the fields of a repair, and the download. Neither ever takes a masked letter.

import { fill, h } from "../kit/dom.js";
import { checkbox } from "../kit/forms.js";
import { count } from "../kit/words.js";

/** @import { Letter } from "../server/types.js" */

const MIB = 1 << 20;
const MAX_VALUE = 10 * MIB;

/** @param {Letter} letter */
function unmasked(letter) {
  if (letter.masked) throw new Error("This letter is masked, and a mask must not be taken for its value.");
  return letter;
}

/**
 * The text to edit, and the field of the request that takes it. A text area changes some bytes, so a value that
 * has any of those is not offered as text.
 * @param {Letter} letter
 */
function editable({ record: { value }, shown }) {
  if (shown.schema) return shown.form === "json" ? { text: shown.text, name: "value_json" } : null;
  const isPlain = typeof value === "string" && !/(?![\n\t])\p{Cc}/u.test(value);
  return isPlain && ["json", "text"].includes(shown.form) ? { text: value, name: "value" } : null;
}

/** @param {Letter} letter */
export function repairEditor(letter) {
  const { origin, shown, record } = unmasked(letter);
  const source = editable(letter);
  const area = h("textarea", { rows: 9, spellcheck: "false" });
  const areaField = h("label", {}, source?.name === "value_json" ? "Value, as JSON" : "Value", area);
  const file = h("input", { type: "file" });
  const to = h("input", { list: "operated-origins", autocomplete: "off", value: origin });
  const advice = h("p", { class: "hint advice" });
  area.value = source?.text ?? "";
  const untouched = area.value;

  const advise = () => {
    areaField.hidden = Boolean(file.value);
    const lines = [
      !source && record.value === null && "There is no value. It is sent so, unless you choose a file.",
      !source &&
        record.value !== null &&
        "Editing this value as text would change its bytes. Download it, mend it, and choose that file.",
      source?.name === "value_json" && `It will be encoded with ${shown.schema}.`,
    ];
    if (source && shown.form === "json" && !file.value && !isJson(area.value)) {
      const text = "This is no longer valid JSON. Send it all the same";
      return fill(advice, checkbox(text, "broken", { required: true }));
    }
    fill(advice, file.value ? "The file is sent exactly as it is." : lines.filter(Boolean).join(" "));
  };
  area.oninput = file.onchange = advise;
  advise();

  const newOrigin = () => (to.value.trim() && to.value.trim() !== origin ? to.value.trim() : undefined);
  const isEdited = () => area.value !== untouched || Boolean(file.value || newOrigin());
  return {
    parts: [
      source && areaField,
      advice,
      h("label", {}, "Replace the value with a file", file),
      h("label", {}, "Send to origin", to),
    ],
    isEdited,
    async changes() {
      if (!isEdited()) throw new Error("Nothing is changed. To send the letter as it is, redrive it.");
      const chosen = file.files?.[0];
      const { size } = chosen ?? new Blob([area.value]);
      if (size > MAX_VALUE)
        throw new Error(`A value may have 10 MiB at most, and this has ${count(size)} bytes.`);
      if (chosen) return { to: newOrigin(), value: { base64: await base64(chosen) } };
      return { to: newOrigin(), ...(source && area.value !== untouched && { [source.name]: area.value }) };
    },
  };
}

/** @param {string} text */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** @type {(file: File) => Promise<string>} */
const base64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(`${reader.result}`.split(";base64,")[1] ?? "");
    reader.onerror = () => reject(new Error("The file cannot be read. If it has changed, choose it again."));
    reader.readAsDataURL(file);
  });

/** @param {Letter} letter */
export function download(letter) {
  const { id, record, shown } = unmasked(letter);
  const { value } = record;
  if (value === null) return;
  const bytes =
    typeof value === "string" ? value : Uint8Array.from(atob(value.base64), (it) => it.charCodeAt(0));
  const ending = (!shown.schema && { json: "json", text: "txt" }[shown.form]) || "bin";
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: `letter-${id}.${ending}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
