const search = document.getElementById("search");
const sections = [...document.querySelectorAll("section")].map((element) => ({
  element,
  box: document.querySelector(`nav input[value="${element.dataset.verdict}"]`),
  batches: [...element.querySelectorAll(".batch")].map((batch) => ({
    batch,
    tests: [...batch.children].map((test) => ({ test, text: test.textContent.toLowerCase() })),
  })),
}));

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { element, box, batches } of sections) {
    const beforeSection = shown;
    for (const { batch, tests } of batches) {
      const beforeBatch = shown;
      for (const { test, text } of tests) {
        test.hidden = !box.checked || !words.every((word) => text.includes(word));
        shown += test.hidden ? 0 : 1;
      }
      batch.hidden = shown === beforeBatch;
    }
    element.hidden = shown === beforeSection;
  }
  document.getElementById("shown").textContent = `${shown} shown`;
}

document.querySelector("nav").addEventListener("input", filter);
filter();
