import { defineConfig } from "vite";

// One script and one style sheet, with fixed names: the server adds the token to their URLs.
export default defineConfig({
  build: {
    outDir: "../static",
    cssTarget: "esnext", // light-dark() must reach the browser unchanged.
    emptyOutDir: true,
    license: { fileName: "licenses.md" },
    chunkSizeWarningLimit: 1500,
    rolldownOptions: {
      input: "src/main.tsx",
      checks: { moduleLevelDirective: false },
      output: { entryFileNames: "editor.js", assetFileNames: "editor[extname]" },
    },
  },
});
