document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copyable button")) return;
  const code = target.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Selected";
  }
});
