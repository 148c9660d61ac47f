import "@xterm/xterm/css/xterm.css";
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/requests.css";
import "./styles/terminals.css";
import "./styles/records.css";
import { render } from "preact";
import { App } from "./app.js";
import { daemon } from "./daemon-connection.js";
import { startNotifications } from "./notifications.js";
import { allowXtermStyles } from "./terminals/xterm-styles.js";

allowXtermStyles();
daemon.start();
startNotifications();
render(<App />, document.body);
