// codexd's plugin for OpenCode. It passes events to codexd's hook, and does what that answers.
// `codexd install opencode` writes this file, and `codexd uninstall opencode` removes it.

import { spawn } from "node:child_process"
import { parseArgs } from "node:util"

const COMMANDS = "@COMMANDS@"
// Any other tool may change files. A subagent's tools report themselves, so `task` is listed.
const CHANGES_NOTHING =
  /^(read|glob|grep|list|lsp|skill|task|question|todo(read|write)|web(fetch|search)|invalid)$/
const TOAST = { variant: "info", duration: 10000 }

const hasValue = { type: "string" }
const cli = parseArgs({ strict: false, options: { format: hasValue, "log-level": hasValue } })
const headless = cli.positionals[0] === "run" && !cli.values.interactive && !cli.values.i
// OpenCode can switch a flag off in ways that `parseArgs` misses, so any doubt counts as no.
const approvesAll =
  ["auto", "yolo", "dangerously-skip-permissions"].some((name) => cli.values[name]) &&
  !process.argv.some((word) => /^--no-|(^|=)false$/.test(word))

// Runs a program to its end, and resolves to what it wrote to a pipe. It never rejects.
function run([program, ...args], input, options) {
  return new Promise((resolve) => {
    const child = spawn(program, args, options)
    let output = ""
    child.stdout?.setEncoding("utf8").on("data", (chunk) => (output += chunk))
    child.on("error", () => resolve("")).on("close", () => resolve(output))
    child.stdin?.on("error", () => {}).end(input)
  }).catch(() => "")
}

export const Codexd = async ({ client, directory }) => {
  const sessions = new Map()

  // A subagent has a session of its own, whose `root` is the one that the user talks to.
  async function sessionOf(id) {
    if (!sessions.has(id)) {
      const parent = (await client.session.get({ path: { id } }).catch(() => ({}))).data?.parentID
      sessions.set(id, { id, root: parent ? (await sessionOf(parent)).root : id })
    }
    return sessions.get(id)
  }

  function show(message) {
    if (headless) console.error(message)
    else client.tui.showToast({ body: { ...TOAST, message } }).catch(() => {})
  }

  // Tells codexd of an event, and returns the text that it has for the model.
  async function hook(name, session, fields = {}, mode = "hook") {
    const payload = JSON.stringify({
      hook_event_name: name,
      session_id: session.root,
      agent_id: session.id === session.root ? "" : session.id,
      cwd: directory,
      pid: process.pid,
      headless,
      ...fields,
    })
    const output = await run(COMMANDS[mode], payload, { stdio: ["pipe", "pipe", "ignore"] })
    const reply = output.endsWith("}\n") ? JSON.parse(output) : {}
    if (reply.systemMessage) show(reply.systemMessage)
    return reply.reason ?? reply.hookSpecificOutput?.additionalContext
  }

  async function toolHook(name, { tool, sessionID, callID }, args) {
    if (CHANGES_NOTHING.test(tool)) return
    const fields = { tool_name: tool, tool_use_id: callID, tool_input: args ?? {} }
    return hook(name, await sessionOf(sessionID), fields)
  }

  // The session is idle while it waits. It is woken as the same agent, so a plan stays a plan.
  async function wakeForFindings(session) {
    const { message } = session
    const { agent, model } = message
    let text = await hook("session.idle", session)
    const isIdle = session.id === session.root && session.message === message
    if (isIdle) text ??= await hook("session.idle", session, {}, "wait")
    if (!text) return
    const body = { agent, model, variant: model.variant, parts: [{ type: "text", text }] }
    await client.session.promptAsync({ path: { id: session.id }, body })
  }

  // `opencode run` stops listening once its session is idle, so a second run has to continue it.
  async function continueForFindings(session) {
    const timer = setTimeout(show, 1000, "@WAITING@")
    const text = await hook("session.idle", session)
    clearTimeout(timer)
    if (!text) return
    const { agent, model } = session.message
    const options = {
      session: session.id,
      dir: directory,
      agent,
      model: `${model.providerID}/${model.modelID}`,
      variant: model.variant,
      format: cli.values.format,
      thinking: cli.values.thinking,
      auto: approvesAll,
    }
    const args = Object.entries(options)
      .filter(([, value]) => value)
      .map(([name, value]) => `--${name}=${value}`)
    await run([process.execPath, "run", ...args], text, { stdio: ["pipe", "inherit", "inherit"] })
  }

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      const session = await sessionOf(sessionID)
      const isNew = !session.message && session.id === session.root
      Object.assign(session, { message, failed: false })
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      const prompt = typed.map((part) => part.text).join("\n")
      const greeting = isNew && (await hook("session.start", session))
      const news = await hook("chat.message", session, { prompt })
      const text = [greeting, news].filter(Boolean).join("\n\n")
      if (!text) return
      // Parts are ordered by their ids.
      const id = `${parts.at(-1)?.id ?? `prt_${message.id}`}codexd`
      parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
    },

    "tool.execute.before": async (call, { args }) => {
      await toolHook("tool.execute.before", call, args)
    },

    "tool.execute.after": async (call, result) => {
      const text = await toolHook("tool.execute.after", call, call.args)
      // An MCP tool's result is cut at its end afterwards, and the others have been cut already.
      if (text && result.content) result.content.unshift({ type: "text", text })
      else if (text) result.output += `\n\n${text}`
    },

    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.CODEXD_SESSION = (await sessionOf(sessionID)).root
    },

    event: async ({ event: { type, properties } }) => {
      const session = sessions.get(properties?.sessionID)
      if (!session?.message) return
      // A turn that failed or that the user stopped stays stopped.
      if (type === "message.updated" && properties.info.role === "assistant")
        session.failed = Boolean(properties.info.error)
      if (type === "session.error") session.failed = true
      const isSubagent = session.id !== session.root
      if (type === "session.idle" && (isSubagent || !(headless || session.failed)))
        await wakeForFindings(session).catch((error) => show(`codexd: ${error}`))
    },

    dispose: async () => {
      for (const session of sessions.values()) {
        if (session.id !== session.root) continue
        if (headless && session.message && !session.failed) await continueForFindings(session)
        await hook("session.end", session)
      }
    },
  }
}
