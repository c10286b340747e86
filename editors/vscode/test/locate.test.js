const assert = require("node:assert/strict");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after, test } = require("node:test");
const { NAME, locate } = require("../src/locate");

const top = fs.mkdtempSync(path.join(os.tmpdir(), "locate-"));
after(() => fs.rmSync(top, { recursive: true }));

function install(folder) {
  const file = path.join(top, folder, NAME);
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, "", { mode: 0o755 });
  return file;
}

const [inWorkspace, onPath, elsewhere] = ["project/venv/bin", "bin", "my tools"].map(install);
const editor = {
  setting: "",
  interpreter: path.join(top, "project/venv/bin/python"),
  folder: path.join(top, "project"),
  isTrusted: true,
  searchPath: path.dirname(onPath),
};

test("the setting comes first, then the environment, then PATH", () => {
  assert.equal(locate({ ...editor, setting: elsewhere }), elsewhere);
  assert.equal(locate(editor), inWorkspace);
  assert.equal(locate({ ...editor, interpreter: path.join(top, "old/bin/python") }), onPath);
  assert.equal(locate({ ...editor, interpreter: undefined, searchPath: undefined }), undefined);
});

test("a relative setting starts at the workspace", () => {
  for (const setting of [`venv/bin/${NAME}`, `\${workspaceFolder}/venv/bin/${NAME}`]) {
    assert.equal(locate({ ...editor, setting }), inWorkspace);
  }
});

test("a wrong setting is not made up for by another server", () => {
  assert.equal(locate({ ...editor, setting: path.join(top, "missing") }), undefined);
  assert.equal(locate({ ...editor, setting: top }), undefined);
});

test("an untrusted workspace chooses nothing", () => {
  const untrusted = { ...editor, isTrusted: false };
  assert.equal(locate(untrusted), onPath);
  assert.equal(locate({ ...untrusted, setting: `venv/bin/${NAME}` }), undefined);
  const relative = path.relative(process.cwd(), path.dirname(inWorkspace));
  assert.equal(locate({ ...untrusted, searchPath: relative }), undefined);
});
