/** Requests to the server. */

export const query = new URLSearchParams(location.search);

export function buildUrl(path: string, parameters: Record<string, string> = {}): string {
  return `${path}?${new URLSearchParams({ ...parameters, token: query.get("token") ?? "" })}`;
}

export async function postRequest(method: string, body: object): Promise<Response> {
  const response = await fetch(buildUrl(`api/${method}`), { method: "POST", body: JSON.stringify(body) });
  if (response.ok) return response;
  throw new Error(response.status === 400 ? (await response.json()).error : await response.text());
}

export async function callServer<T>(method: string, body: object = {}): Promise<T> {
  return (await postRequest(method, body)).json();
}

export function openGraph({ path, template }: { path: string; template?: string }, target = "_self"): void {
  window.open(buildUrl("./", template ? { graph: path, template } : { graph: path }), target);
}

export function downloadBlob(blob: Blob, name: string): void {
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(blob),
    download: name,
  });
  link.click();
  URL.revokeObjectURL(link.href);
}
