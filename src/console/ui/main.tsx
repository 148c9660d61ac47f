import "@xterm/xterm/css/xterm.css";
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/requests.css";
import "./styles/terminals.css";
import "./styles/records.css";
import { render } from "preact";
import { App } from "./app.js";
import { daemon } from "./daemon-link.js";
import { startNotices } from "./notices.js";
import { admitTerminalStyles } from "./terminal-styles.js";

admitTerminalStyles();
daemon.start();
startNotices();
render(<App />, document.body);
