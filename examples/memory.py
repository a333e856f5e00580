"""One user's memory stays current through a move and a change of job.

python examples/memory.py [COMMAND...]

COMMAND is a model: it reads a prompt and prints a reply, as `ollama run qwen3` does. Without one, a script stands in.
"""

import json
import subprocess
import sys
import tempfile

from workspace import Workspace

CONVERSATIONS = {
    "2024-01-10": "Hi, I'm Ann. I live in Berlin and work as a nurse at the Charité. I'm allergic to peanuts.",
    "2024-05-06": "Sorry for the silence, I moved to Lisbon last Friday! I still work for the Charité, by video.",
    "2024-09-03": "I've left the hospital. Since yesterday I teach at a nursing school.",
}
QUESTIONS = ["Where does Ann live?", "Where does Ann work?", "Is Ann allergic to anything?"]

# By a word of the new message: each fact, with a word of the memory that it replaces.
SCRIPT = {
    "peanuts": [
        ("Ann lives in Berlin.", None),
        ("Ann works as a nurse at the Charité.", None),
        ("Ann is allergic to peanuts.", None),
    ],
    "moved": [("Ann lives in Lisbon, having moved there on 2024-05-03.", "Berlin")],
    "hospital": [("Ann works as a teacher at a nursing school, since 2024-09-02.", "Charité")],
}


def scripted_model(prompt):
    """Answers as a model would, from the memories and the messages in the prompt."""
    objects = [json.loads(line) for line in prompt.splitlines() if line.startswith(('{"id"', '{"role"'))]
    *memories, message = objects
    facts = next(facts for word, facts in SCRIPT.items() if word in message["content"])
    return json.dumps(
        {
            "facts": [
                {"text": text, "replaces": [one["id"] for one in memories if outdated and outdated in one["text"]]}
                for text, outdated in facts
            ]
        }
    )


def command_as_model(prompt):
    return subprocess.run(sys.argv[1:], input=prompt, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout


def main(model):
    with tempfile.TemporaryDirectory() as folder, Workspace(folder, agent="assistant") as ws, ws.acting(user_id="ann"):
        for day, said in CONVERSATIONS.items():
            print(f"{day}  Ann: {said}")
            for fact in ws.memory.remember([{"role": "user", "content": said}], model=model, thread=day, time=day):
                print(f"    {'replaced' if fact.replaces else 'added':8}  {fact.text}")

        for question in QUESTIONS:
            print(f"\n{question}")
            for best in ws.memory.search(question, limit=1):
                for one in reversed(ws.memory.history(best.id)):
                    print(f"    {one.status:8}  {one.text}  (said {one.time:%Y-%m-%d})")

        erased = ws.erase(user_id="ann")
        print(f"\nAnn closes her account: {len(erased.paths)} files are erased, {len(ws.memory.list())} memories left.")


if __name__ == "__main__":
    main(command_as_model if sys.argv[1:] else scripted_model)
