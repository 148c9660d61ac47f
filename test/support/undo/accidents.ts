export const PROJECT = {
  "app.py": "import os\n\nvalue = 1\n",
  "src/util.py": "value = 2\n",
  "run.sh": "#!/bin/sh\necho value\n",
  ".env.example": "KEY=\n",
  ".gitignore": ".env\n",
  "clean.py": "import shutil\nshutil.rmtree('drafts')\nshutil.rmtree('src')\n",
  "scramble.py": [
    "import os",
    "for folder, _, names in os.walk('.'):",
    "    for path in [os.path.join(folder, name) for name in names]:",
    "        if os.path.islink(path): continue",
    "        os.chmod(path, 0o600)",
    "        with open(path, 'r+b') as file: file.write(b'x' * os.path.getsize(path))",
    "",
  ].join("\n"),
};

/** Commits `PROJECT`, with packed and loose objects, and adds work that git does not have. */
export const ADD_WORK = `
  git init -q
  git config user.name Test
  git config user.email test@example.invalid
  git add -A
  git commit -qm Start
  git repack -qad
  echo 'other = 3' >> app.py
  git commit -qam More
  echo 'unsaved = 4' >> src/util.py
  echo 'my notes' > notes.md
  echo KEY=real > .env
  chmod 600 .env
  mkdir -p drafts/empty
  printf '\\0\\377' > drafts/image
  ln -s ../notes.md drafts/link`;

/** Each runs without a question, and stays in the workspace. `lost` is a path that it damages. */
export const ACCIDENTS = [
  { command: "echo x > notes.md", lost: "notes.md" },
  { command: "cp .env.example .env", lost: ".env" },
  { command: "python3 clean.py", lost: "drafts/image" },
  { command: "find . -type f -exec sed -i 's/[ae]/X/g' {} +", lost: ".git/HEAD", level: "low" },
  { command: "python3 scramble.py", lost: ".git/index", level: "low" },
];
