// What was typed, while its user goes to log in again. It waits in this tab until the next page
// that has a login, and is put back only if that is the same page for the same user.

const DRAFT = "labrack draft";
const typedForms = new Set();

function placeOf(url) {
  const place = new URL(url, location.href);
  for (const name of ["done", "login"]) place.searchParams.delete(name);
  return place.pathname + place.search;
}

// Hidden fields too: one tells which version of a registration was being edited.
function keyedFields(form) {
  const own = [placeOf(form.getAttribute("action")), form.elements.form.value];
  return [...form.querySelectorAll("input:not([type=password]), select, textarea")].map((field) => {
    const isBox = field.type === "checkbox";
    return [JSON.stringify([...own, field.name, isBox && field.value]), field, isBox ? "checked" : "value"];
  });
}

function keepDraft(isUnsent) {
  const values = [...typedForms].flatMap(keyedFields).map(([key, field, part]) => [key, field[part]]);
  const draft = { user: document.body.dataset.user, place: placeOf(location), values, isUnsent };
  if (values.length) sessionStorage.setItem(DRAFT, JSON.stringify(draft));
}

function putBack(values) {
  for (const form of draftableForms) {
    for (const [key, field, part] of keyedFields(form).filter(([key]) => values.has(key))) {
      field[part] = values.get(key);
      field.closest("details")?.setAttribute("open", "");
      typedForms.add(form);
    }
  }
  if (!typedForms.size) return;
  hasInput = true;
  const notice = element("p", "What you had typed is back in its form. It has not been sent.", "notice wary");
  document.getElementById("contact").after(Object.assign(notice, { role: "status" }));
}

function takeDraft() {
  const [draft, { user }] = [JSON.parse(sessionStorage.getItem(DRAFT)), document.body.dataset];
  if (!draft) return;
  // A form that ends on a page without a login has not been taken.
  if (!user) return sessionStorage.setItem(DRAFT, JSON.stringify({ ...draft, isUnsent: true }));
  sessionStorage.removeItem(DRAFT);
  if (draft.isUnsent && draft.user === user && draft.place === placeOf(location)) putBack(new Map(draft.values));
}

const draftableForms = document.querySelectorAll("[data-user] form:has(> [name=form]):has(label)");
for (const form of draftableForms) {
  if (form.querySelector(".mistake")) typedForms.add(form);
  form.addEventListener("input", () => typedForms.add(form));
  form.addEventListener("submit", () => {
    typedForms.add(form);
    keepDraft(false);
  });
}
addEventListener("click", ({ target }) => target.matches("#contact a") && keepDraft(true));
takeDraft();
