/** What a run shows: learning curves, scores, scopes, and the plots of the selected node. */

import { type ReactNode, useState } from "react";
import { callServer } from "../api";
import { applyAction, applyActions, getDraft } from "../document";
import { drawText, getSeriesColor, TEXT_COLOR } from "../plotting/axes";
import { drawCurves, drawPlot, drawTrace, getRealPart, transposeRows } from "../plotting/plots";
import { drawScope } from "../plotting/scopes";
import { frames, isActive, listScopes, requestAudio, sendCommand, startRun } from "../run";
import { type CompletedRun, getState, setState, showError, showNotice, useStore } from "../store";
import { type Action, type ComponentSelection, SCOPE_KINDS, type Scope, type ScopeKind } from "../types";
import { Button, IconButton, PlotCanvas } from "./controls";

/** A matrix, or the shape that stands for a large one. */
const MATRIX_TEXT = /^\[(\d+( x \d+)+\]$|.*\n)/;

const MAX_ZOOM = 16;

export function Dock() {
  const selection = useStore((state) => state.diagram?.component_selection);
  const node = useStore((state) => state.selection.node);
  const scopes: Scope[] = JSON.parse(useStore(() => JSON.stringify(listScopes())));
  const hasRun = useStore((state) => Boolean(state.run ?? state.baseline));
  return (
    <section className="dock" aria-label="Run">
      {selection && <ComponentsCard selection={selection} />}
      {!selection && <LearningCurvesCard />}
      {scopes.map((scope) => (
        <ScopeCard key={scope.id} scope={scope} />
      ))}
      {node && <NodePlotsCard key={node} node={node} />}
      {hasRun ? (
        <ScoresCard />
      ) : (
        !scopes.length && (
          <p className="hint">Press Run. Click an edge for a scope, or a node for its plots.</p>
        )
      )}
    </section>
  );
}

function Card({ title, controls, children }: { title: string; controls?: ReactNode; children: ReactNode }) {
  return (
    <article className="card" aria-label={title}>
      <header>
        <h4 title={title}>{title}</h4>
        {controls}
      </header>
      {children}
    </article>
  );
}

function Selector({
  label,
  options,
  value,
  onSelect,
}: {
  label: string;
  options: readonly string[];
  value?: string;
  onSelect: (value: string) => void;
}) {
  return (
    <select aria-label={label} value={value} onChange={(event) => onSelect(event.target.value)}>
      {options.map((option) => (
        <option key={option}>{option}</option>
      ))}
    </select>
  );
}

function LearningCurvesCard() {
  const run = useStore((state) => state.run);
  const baseline = useStore((state) => state.baseline);
  const total = useStore((state) => state.status.total);
  const [chosenTitle, setChosenTitle] = useState("");
  const listCurves = (source: CompletedRun | null, isBaseline: boolean) =>
    source?.results.curves.map((plot) => ({ plot, name: plot.node, isBaseline })) ?? [];
  const curves = [...listCurves(baseline, true), ...listCurves(run === baseline ? null : run, false)];
  const titles = [...new Set(curves.map(({ plot }) => plot.title))];
  const title = titles.includes(chosenTitle) ? chosenTitle : titles[0];
  const matching = curves.filter(({ plot }) => plot.title === title);
  const hasOneNode = new Set(matching.map(({ name }) => name)).size === 1;
  const shown = hasOneNode ? matching.map((curve) => ({ ...curve, name: "" })) : matching;
  if (!title) return null;
  const xLimit = /^sample/i.test(shown[0]?.plot.x_label ?? "") && !run?.results.final ? total : null;
  return (
    <Card
      title={titles.length > 1 ? "Curves" : title}
      controls={
        titles.length > 1 && (
          <Selector label="Curve" options={titles} value={title} onSelect={setChosenTitle} />
        )
      }
    >
      <PlotCanvas label="Learning curves" draw={(surface) => drawCurves(surface, shown, xLimit)} />
    </Card>
  );
}

function ScopeCard({ scope }: { scope: Scope }) {
  const audio = useStore((state) => state.audio);
  const [zoom, setZoom] = useState(1);
  const isWaveform = scope.kind === "waveform";
  const [channel, setChannel] = useState(0);
  const { id, signal } = scope;
  const channelCount = useStore(
    (state) => state.diagram?.edges.find((edge) => edge.signal === signal)?.channel_count ?? 1,
  );
  function selectChannel(index: string) {
    setChannel(Number(index));
    requestAudio(signal, Number(index));
  }
  function setKind(kind: string) {
    const { scopes } = getState();
    const changed = { ...scope, kind: kind as ScopeKind };
    setState({
      scopes: scopes.some((other) => other.id === id)
        ? scopes.map((other) => (other.id === id ? changed : other))
        : [...scopes, changed],
    });
  }
  function closeScope() {
    frames.delete(id);
    setState({ scopes: getState().scopes.filter((other) => other.id !== id), audio: null });
  }
  const controls = (
    <>
      <Selector label="Scope kind" options={SCOPE_KINDS} value={scope.kind} onSelect={setKind} />
      <IconButton icon="listen" label="Listen" onClick={() => requestAudio(signal, channel)} />
      {!scope.title && <IconButton icon="close" label="Close scope" onClick={closeScope} />}
    </>
  );
  return (
    <Card title={scope.title ?? signal} controls={controls}>
      <Button
        className={isWaveform ? "zoomable" : "zoomable fixed"}
        title={isWaveform ? "Click to zoom" : undefined}
        onClick={() => isWaveform && setZoom(zoom < MAX_ZOOM ? 4 * zoom : 1)}
      >
        <PlotCanvas
          label={`${scope.kind} of ${signal}`}
          scopeId={id}
          draw={(surface) => {
            const frame = frames.get(id);
            if (frame) drawScope(surface, ...frame, zoom, id === "after" ? frames.get("before") : undefined);
            else
              drawText(surface, "Run to see this signal.", surface.width / 2, surface.height / 2, "center");
          }}
        />
      </Button>
      {audio?.signal === signal && (
        <footer>
          {/* biome-ignore lint/a11y/useMediaCaption: a signal has no transcript. */}
          <audio src={audio.url} controls autoPlay />
          <Selector
            label="Channel"
            options={Array.from({ length: channelCount }, (_, i) => String(i))}
            value={String(channel)}
            onSelect={selectChannel}
          />
        </footer>
      )}
    </Card>
  );
}

function NodePlotsCard({ node }: { node: string }) {
  const plots = useStore((state) => state.plots[node]);
  const [title, setTitle] = useState("");
  const plot = plots?.find((item) => item.title === title) ?? plots?.[0];
  if (!plots || !plot) return null;
  return (
    <Card
      title={node}
      controls={
        <Selector
          label="Plot"
          options={plots.map((item) => item.title)}
          value={plot.title}
          onSelect={setTitle}
        />
      }
    >
      <PlotCanvas label={plot.title} draw={(surface) => drawPlot(surface, plot)} />
    </Card>
  );
}

function ComponentsCard({ selection: { node, path, indices, classes } }: { selection: ComponentSelection }) {
  const plot = useStore((state) => state.plots[node]?.find((item) => item.type === "Components"));
  async function toggleComponent(index: number) {
    const dropped = indices.includes(index)
      ? indices.filter((other) => other !== index)
      : [...indices, index].sort((a, b) => a - b);
    if (isActive(getState().status.state)) sendCommand("stop");
    if (await applyAction("set_value", path, JSON.stringify([...classes, ...dropped]))) startRun();
  }
  const traces = plot
    ? transposeRows(getRealPart(plot.traces)).map((trace, index) => ({ trace, index }))
    : [];
  return (
    <Card title="Components" controls={<small>Click one to drop it</small>}>
      <div className="components scroll">
        {traces.map(({ trace, index }) => (
          <Button
            key={index}
            aria-label={`Component ${index}`}
            aria-pressed={indices.includes(index)}
            onClick={() => toggleComponent(index)}
          >
            <span>{index}</span>
            <PlotCanvas
              label="Trace"
              draw={(surface) =>
                drawTrace(surface, trace, indices.includes(index) ? TEXT_COLOR : getSeriesColor(0))
              }
            />
          </Button>
        ))}
        {!plot && <p className="hint">Run to see the components.</p>}
      </div>
    </Card>
  );
}

async function saveVariants(baseline: CompletedRun) {
  const actions = await callServer<Action[]>("build_variant_actions", {
    draft: getDraft(),
    baseline: baseline.text,
  });
  if (await applyActions(actions))
    showNotice("The comparison is now in sweep.variants. Press Sweep to rank it.");
}

function ScoresCard() {
  const run = useStore((state) => state.run);
  const baseline = useStore((state) => state.baseline);
  const columns: Record<string, CompletedRun | null> = baseline
    ? { baseline, current: run === baseline ? null : run }
    : { current: run };
  const sources = Object.values(columns).flatMap((source) => (source ? [source.results] : []));
  // A node without outputs has only scores, so those come first.
  const metrics =
    getState().diagram?.nodes.flatMap(({ name, outputs }) => (outputs.length ? [] : [name])) ?? [];
  const groups = [...new Set([...metrics, ...sources.flatMap(({ text }) => Object.keys(text))])].flatMap(
    (node) => {
      const entries = sources
        .flatMap(({ text }) => text[node] ?? [])
        .filter(([, value]) => !MATRIX_TEXT.test(value));
      return entries.length ? [{ node, keys: [...new Set(entries.map(([key]) => key))] }] : [];
    },
  );
  const controls = baseline ? (
    <>
      <Button
        title="Write the baseline and this graph to sweep.variants"
        onClick={() => saveVariants(baseline).catch(showError)}
      >
        Save as sweep
      </Button>
      <Button onClick={() => setState({ baseline: null })}>Unpin</Button>
    </>
  ) : (
    <Button
      disabled={!run?.results.final}
      title="Keep this run, to compare the next ones with it"
      onClick={() => setState({ baseline: run })}
    >
      Pin as baseline
    </Button>
  );
  return (
    <Card title="Results" controls={controls}>
      <div className="scroll">
        <table>
          {baseline && (
            <thead>
              <tr>
                <td />
                {Object.keys(columns).map((name) => (
                  <th key={name}>{name}</th>
                ))}
              </tr>
            </thead>
          )}
          {groups.map(({ node, keys }) => (
            <tbody key={node}>
              <tr>
                <th colSpan={1 + Object.keys(columns).length} className="group">
                  {node}
                </th>
              </tr>
              {keys.map((key) => (
                <tr key={key}>
                  <th title={`${node}.${key}`}>{key}</th>
                  {Object.entries(columns).map(([name, source]) => {
                    const value = source?.results.text[node]?.find((item) => item[0] === key)?.[1];
                    return (
                      <td key={name} title={value}>
                        <div>{value}</div>
                      </td>
                    );
                  })}
                </tr>
              ))}
            </tbody>
          ))}
        </table>
      </div>
    </Card>
  );
}
