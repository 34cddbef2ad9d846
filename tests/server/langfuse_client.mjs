// Uses Langfuse's npm client as an application would, and prints what it saw.
import { LangfuseClient } from "@langfuse/client";

const { prompt, api } = new LangfuseClient();
const name = "support/greeting";
const labels = ["production"];

await prompt.create({ name, prompt: "Hi {{who}}", labels });
await prompt.create({ name, prompt: "Hello {{who}}" });
await prompt.update({ name, version: 2, newLabels: labels });
const refusal = await prompt.create({ name, prompt: "{{other}}", labels }).catch((error) => error);

const messages = [
  { role: "system", content: "In {{tongue}}" },
  { type: "placeholder", name: "history" },
];
await prompt.create({ name: "chat", type: "chat", prompt: messages, labels });
const chat = await prompt.get("chat", { type: "chat" });

console.log(
  JSON.stringify({
    text: (await prompt.get(name)).compile({ who: "you" }),
    chat: chat.compile({ tongue: "French" }, { history: [{ role: "user", content: "Hi" }] }),
    refusal: refusal.statusCode,
    names: (await api.prompts.list()).data.map((each) => each.name),
  }),
);
