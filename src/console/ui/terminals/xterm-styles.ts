/** Makes xterm.js's style elements and attributes pass the content security policy without `unsafe-inline`. */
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
