/** xterm.js writes style elements and attributes. Fitting those to the page's policy spares it `unsafe-inline`. */
export function allowXtermStyles(): void {
  const nonce = document.querySelector("script")?.nonce;
  const createElement = document.createElement.bind(document);
  document.createElement = (name: string, options?: ElementCreationOptions) => {
    const element = createElement(name, options);
    if (name === "style") element.nonce = nonce ?? "";
    return element;
  };
  HTMLSpanElement.prototype.setAttribute = function (name, value) {
    if (name === "style") this.style.cssText = value;
    else Element.prototype.setAttribute.call(this, name, value);
  };
}
