// Requests to the worker that served the page.

/** Not a relative address, which `fetch` refuses if the page's own holds a password. */
export const apiUrl = (path) => new URL(`api/${path}`, location.origin + location.pathname);
