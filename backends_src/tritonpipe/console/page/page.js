// What Gradio's components can't do by themselves.
(() => {
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

  // Gradio reloads the page, and so empties the form, after any request that fails. So a request
  // waits here until the console answers again. Only a console that has restarted needs a reload.
  const plainFetch = window.fetch.bind(window);

  async function consoleIsBack() {
    const { root, api_prefix, app_id } = window.gradio_config;
    document.body.classList.add("offline");
    for (let reply; !reply; ) {
      await pause(1000);
      reply = await plainFetch(`${root}${api_prefix}/app_id`).then((r) => r.json()).catch(() => null);
      if (reply && reply.app_id !== app_id) location.reload();
    }
    document.body.classList.remove("offline");
  }

  // A stream of results that breaks fails the events that were waiting, and nothing else.
  function endingCleanly(response, signal) {
    const reader = response.body.getReader();
    const ending = [
      { msg: "unexpected_error", message: "The connection to the console broke." },
      { msg: "close_stream" },
    ].map((message) => `data: ${JSON.stringify(message)}\n\n`);
    let unfinished = "";
    const decoder = new TextDecoder();
    const messages = new ReadableStream({
      async start(stream) {
        try {
          for (let part; !(part = await reader.read()).done; ) {
            const whole = (unfinished + decoder.decode(part.value, { stream: true })).split("\n\n");
            unfinished = whole.pop();
            whole.forEach((message) => stream.enqueue(`${message}\n\n`));
          }
        } catch {
          if (!signal?.aborted) ending.forEach((message) => stream.enqueue(message));
        }
        stream.close();
      },
    });
    return new Response(messages.pipeThrough(new TextEncoderStream()), response);
  }

  window.fetch = async (resource, options) => {
    const url = String(resource.url ?? resource);
    const signal = options?.signal ?? resource.signal;
    if (!/\/gradio_api\/(queue\/|upload\b)/.test(url)) return plainFetch(resource, options);
    for (;;) {
      try {
        const response = await plainFetch(resource, options);
        return response.ok && url.includes("/queue/data") ? endingCleanly(response, signal) : response;
      } catch (error) {
        // An upload also fails if its file can't be read, which no waiting cures.
        if (signal?.aborted || (url.includes("/upload") && navigator.onLine)) throw error;
        await consoleIsBack();
      }
    }
  };

  // Resolves once the pointer is up and the controls have been still for a moment. An earlier
  // call never resolves, so a whole drag sends one request. Nor does one for a form that the user
  // has not touched or that is gone: Gradio reports a change when it draws a control, and fails an
  // event of a form that it has replaced.
  let touchedForm = null;
  for (const use of ["pointerdown", "keydown", "input"])
    addEventListener(use, ({ target }) => (touchedForm = target.closest?.("#form") ?? touchedForm), true);
  let pressed = false;
  let calls = 0;
  addEventListener("pointerdown", () => (pressed = true), true);
  for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (pressed = false), true);
  window.controlsAtRest = () =>
    new Promise(async (resolve) => {
      const call = ++calls;
      do await pause(300);
      while (pressed);
      if (call === calls && touchedForm?.isConnected) resolve([]);
    });

  // Enter takes what was typed, unless an arrow key has chosen from the list since. Gradio would
  // take the first option that contains it. Leaving the field is what takes the text as it is.
  let typedIn = null;
  addEventListener("input", ({ target }) => (typedIn = target.closest(".typed") && target), true);
  addEventListener(
    "keydown",
    (event) => {
      if (event.target !== typedIn || event.isComposing) return;
      if (event.key.startsWith("Arrow") && /Up|Down/.test(event.key)) typedIn = null;
      if (event.key === "Enter") {
        event.stopPropagation();
        // Not at once: a list that is closed while it is still opening stays on the page.
        pause(300).then(() => event.target.blur());
      }
    },
    true,
  );
})();
