package rocm

import groovy.json.JsonOutput

/** rocm-build-doctor on the current agent, for one call of a step. */
class Tool implements Serializable {
    private static final long serialVersionUID = 1L

    def script
    String step
    /** Keeps this call's stashes and artifacts apart from those of other calls in the same build. */
    String name
    Map options

    Tool(script, String step, String name, Map options) {
        this.script = script
        this.step = step
        this.name = "${options.name ?: name}".toString().replaceAll('[^A-Za-z0-9_-]', '-')
        this.options = options
    }

    /** Where the tool is installed. It is outside the workspace, so the checkout is not changed. */
    String home() {
        return script.pwd(tmp: true) + '/rocm-build-doctor'
    }

    String folder() {
        return home() + '/steps/' + name
    }

    /** Runs an action of ci/jenkins/__main__.py, and returns its exit code. */
    int run(String action, Map details) {
        Map request = [step: step, name: name, options: options] + details
        List variables = [
            'ROCM_STEP_ACTION=' + action,
            'ROCM_STEP_REQUEST=' + JsonOutput.toJson(request),
            'ROCM_STEP_HOME=' + home(),
            'ROCM_STEP_FOLDER=' + folder(),
            'ROCM_STEP_TOOL=' + (options.tool ?: ''),
            'ROCM_STEP_PYTHON=' + (options.python ?: ''),
            'ROCM_STEP_VERSION=' + (script.env.'library.rocm-build-doctor.version' ?: ''),
        ]
        String source = script.libraryResource('rocm/action.sh')
        int status = 0
        script.withEnv(variables) {
            status = script.sh(script: source, label: step + ': ' + action, encoding: 'UTF-8', returnStatus: true)
        }
        return status
    }

    /** Like run, with the git login of credentialsId. It also covers installing the tool. */
    int runWithGitLogin(String action, Map details) {
        if (!options.credentialsId) {
            return run(action, details)
        }
        int status = 0
        script.withCredentials([script.gitUsernamePassword(credentialsId: options.credentialsId)]) {
            status = run(action, details)
        }
        return status
    }

    /** The last action's answer: rows of text. */
    List answer() {
        List rows = []
        for (String line in script.readFile(file: folder() + '/answer.tsv', encoding: 'UTF-8').tokenize('\n')) {
            rows.add(line.tokenize('\t'))
        }
        return rows
    }

    /** Archives the last action's files, and sets the build's description and result from its answer. */
    void conclude() {
        List verdict = answer()[0]
        script.dir(folder() + '/out') {
            script.archiveArtifacts(artifacts: name + '/**', followSymlinks: false)
        }
        String cause = verdict[1]
        if (cause) {
            String before = script.currentBuild.description
            script.currentBuild.description = before ? before + '\n' + cause : cause
        }
        if (verdict[0] == 'FAILURE') {
            script.error(cause)
        } else if (verdict[0] == 'UNSTABLE') {
            script.unstable(cause)
        }
    }

    /** Runs a step of an optional plugin. Returns null if the plugin is not installed. */
    def optional(String plugin, Closure body) {
        try {
            return body()
        } catch (NoSuchMethodError ignored) {
            script.echo(step + ': continuing without the plugin ' + plugin)
            return null
        }
    }
}
