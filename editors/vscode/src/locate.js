// Finds the tfdata-migrate executable. Knows nothing of VS Code, so that plain Node can test it.
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

const NAME = process.platform === "win32" ? "tfdata-migrate.exe" : "tfdata-migrate";

function isExecutable(file) {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

/**
 * Gives the executable's absolute path, or undefined.
 *
 * An untrusted workspace chooses nothing: neither through its interpreter, nor through a relative path.
 */
function locate({ setting, interpreter, folder, isTrusted, searchPath = "" }) {
  if (setting) {
    const file = setting
      .replace(/^~(?=[/\\])/, () => os.homedir())
      .replace(/^\$\{workspaceFolder\}(?=[/\\])/, ".");
    const candidate = isTrusted && folder ? path.resolve(folder, file) : file;
    return path.isAbsolute(candidate) && isExecutable(candidate) ? candidate : undefined;
  }
  const home = isTrusted && interpreter ? path.dirname(interpreter) : undefined;
  // On Windows, conda keeps scripts in a folder below the interpreter.
  const folders = [...(home ? [home, path.join(home, "Scripts")] : []), ...searchPath.split(path.delimiter)];
  return folders
    .filter((each) => path.isAbsolute(each))
    .map((each) => path.join(each, NAME))
    .find(isExecutable);
}

module.exports = { NAME, locate };
