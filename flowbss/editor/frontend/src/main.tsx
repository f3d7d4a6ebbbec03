import "@xyflow/react/dist/style.css";
import "./styles/base.css";
import "./styles/canvas.css";
import "./styles/panes.css";
import "./styles/gallery.css";
import { createRoot } from "react-dom/client";
import { buildUrl, callServer } from "./api";
import { Gallery } from "./components/Gallery";
import { Workbench } from "./components/Workbench";
import { graphPath } from "./document";
import { loadDocument } from "./persistence";
import { initializeRuns } from "./run";
import { restoreTheme } from "./theme";
import type { Catalog } from "./types";

restoreTheme();
const root = createRoot(document.getElementById("root") ?? document.body);
try {
  const catalog = await callServer<Catalog>("get_catalog");
  if (graphPath) {
    await loadDocument(catalog);
    initializeRuns();
  }
  root.render(graphPath ? <Workbench catalog={catalog} /> : <Gallery catalog={catalog} />);
} catch (error) {
  root.render(
    <p className="hint" role="alert">
      {String(error)} <a href={buildUrl("./")}>Open the gallery</a>
    </p>,
  );
}
