// The pages are made by the server. These modules give their data- attributes meaning.
import "./controls.js";
import "./forms.js";
import "./uploads.js";
import { start } from "./pages.js";

start();
