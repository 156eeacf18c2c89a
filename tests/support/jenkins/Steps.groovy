class AbortException extends IOException {
    AbortException(String message) { super(message) }
}

/** An abort, or, when it is not `actual`, an agent that was removed. */
class FlowInterruptedException extends InterruptedException {
    boolean actual
}

/** Jenkins' steps as documented. Agents are folders, and `sh` really runs its script. */
class Steps {
    static final List RESULTS = ['SUCCESS', 'UNSTABLE', 'FAILURE', 'ABORTED']

    Map scenario
    File home
    Map<String, String> variables
    Map build = [currentResult: 'SUCCESS', description: null]
    List<Map> calls = []
    File folder
    int turn = 0

    void worsen(String result) { build.currentResult = [build.currentResult, result].max { RESULTS.indexOf(it) } }

    void echo(String text) { println text }

    void error(String message) { throw new AbortException(message) }

    void unstable(String message) { worsen('UNSTABLE') }

    def stage(String name, Closure body) { body() }

    def timeout(Map how, Closure body) { body() }

    String agent() { 'agent' }

    String nonresumable() { 'nonresumable' }

    String libraryResource(String path) { new File(scenario.library, "resources/$path").text }

    void retry(Map how, Closure body) {
        for (int left = how.count - 1; ; left--) {
            try {
                body()
                return
            } catch (FlowInterruptedException interruption) {
                if (interruption.actual || !left || !('agent' in how.conditions)) throw interruption
            }
        }
    }

    void catchError(Map how, Closure body) {
        try {
            body()
        } catch (FlowInterruptedException interruption) {
            if (interruption.actual && how.catchInterruptions == false) throw interruption
            worsen('ABORTED')
        } catch (Exception ignored) {
            worsen(how.buildResult ?: 'FAILURE')
        }
    }

    /** One branch after another. As in Jenkins, a failure is thrown once all have ended. */
    Map parallel(Map<String, Closure> branches) {
        List<Exception> failures = []
        Map results = [:]
        for (name in branches.keySet()) {
            try {
                results[name] = branches[name]()
            } catch (Exception failure) {
                if (failure instanceof FlowInterruptedException && failure.actual) throw failure
                failures << failure
            }
        }
        if (failures) throw failures[0]
        results
    }

    List<String> nodesByLabel(Map how) {
        scenario.agents.findAll { name, labels ->
            String test = how.label.replaceAll(/"([^"]*)"|[\w.-]+/) { all, quoted -> "${(quoted ?: all) in labels + name}" }
            !test || Eval.me(test)
        }*.key
    }

    /** Like Jenkins, it keeps to one agent while it can, unless the scenario says to `spread`. */
    def node(String label, Closure body) {
        List<String> fitting = nodesByLabel(label: label)
        assert fitting: "no agent fits ${label}, so the build would wait for ever"
        String name = fitting[scenario.spread ? turn++ % fitting.size() : 0]
        File workspace = new File(home, "agents/$name/work space")
        workspace.mkdirs()
        withEnv(["NODE_NAME=$name", "WORKSPACE=$workspace"]) { within(workspace, body) }
    }

    def withEnv(List changes, Closure body) {
        Map before = variables
        variables = new HashMap(before)
        changes*.toString()*.split('=', 2).each { it[1] ? variables.put(it[0], it[1]) : variables.remove(it[0]) }
        try {
            return body()
        } finally {
            variables = before
        }
    }

    Map usernamePassword(Map how) { [(how.usernameVariable): 'ci', (how.passwordVariable): how.credentialsId + '-secret'] }

    Map gitUsernamePassword(Map how) { [GIT_USERNAME: 'ci', GIT_PASSWORD: how.credentialsId + '-secret'] }

    def withCredentials(List<Map> bindings, Closure body) { withEnv(bindings.sum().collect { "$it.key=$it.value" }, body) }

    String pwd(Map how) { how.tmp ? "${variables.WORKSPACE}@tmp" : file('.').path }

    def dir(String path, Closure body) { within(file(path), body) }

    void deleteDir() { file('.').deleteDir() }

    String readFile(Map how) { file(how.file).getText(how.encoding) }

    /** As a pull request's job does: one ref, one commit deep, and a detached HEAD. */
    void checkout(Map scm) {
        withEnv(["URL=$scm.url", "REF=$scm.ref"]) {
            sh '''git init -q . && git config remote.origin.url "$URL"
                git config remote.origin.fetch "+$REF:refs/remotes/origin/PR"
                git fetch -q --depth 1 origin && git checkout -q --detach origin/PR'''
        }
    }

    void stash(Map how) { copy(how.includes ?: '**', new File(home, "stashes/$how.name"), how.allowEmpty) }

    void unstash(String name) {
        File saved = new File(home, "stashes/$name"), target = folder
        if (!saved.exists()) error("No such saved stash $name")
        within(saved) { copy('**', target, true) }
    }

    void archiveArtifacts(Map how) { copy(how.artifacts, new File(home, 'artifacts'), how.allowEmptyArchive) }

    void junit(Map how) {
        def cases = new XmlSlurper().parse(file(how.testResults)).'**'.findAll { it.name() == 'testcase' }
        if (!cases) error('None of the test reports contained any result')
        if (cases.any { it.failure.size() + it.error.size() } && !how.skipMarkingBuildUnstable) worsen('UNSTABLE')
    }

    void publishHTML(Map how) { assert file("$how.target.reportDir/$how.target.reportFiles").file }

    def sh(String script) { sh(script: script) }

    def sh(Map how) {
        File script = new File(home, 'script.sh')
        script.text = how.script.startsWith('#!') ? how.script : "#!/bin/sh -xe\n$how.script"
        script.executable = true
        def builder = new ProcessBuilder(script.path).directory(file('.')).inheritIO()
        builder.environment().putAll(variables + [JENKINS_SERVER_COOKIE: home.path])
        Map fault = scenario.faults.find { it.times > 0 && it.step == how.label && it.agent in [null, variables.NODE_NAME] }
        if (fault?.skip) {
            fault.skip--
            fault = null
        }
        Process process = builder.start()
        if (fault) interrupt(process, fault)
        int status = process.waitFor()
        if (status && !how.returnStatus) error("script returned exit code $status")
        how.returnStatus ? status : null
    }

    /** Once the command `once` is running, every process with the step's cookie gets SIGTERM. */
    private void interrupt(Process process, Map fault) {
        fault.times--
        while (fault.once && process.alive && ['pgrep', '-xf', fault.once].execute().waitFor()) sleep(100)
        List<File> marked = new File('/proc').listFiles().findAll { it.name.isInteger() && hasCookie(it) }
        (['sh', '-c', 'kill "$@"', 'sh'] + marked*.name.reverse()).execute().waitFor()
        process.waitFor()
        throw new FlowInterruptedException(actual: fault.kind == 'abort')
    }

    private boolean hasCookie(File process) {
        try {
            return "JENKINS_SERVER_COOKIE=$home.path".toString() in new File(process, 'environ').text.tokenize('\0')
        } catch (IOException ignored) {
            return false
        }
    }

    private File file(String path) {
        assert folder: 'this step needs an agent'
        folder.toPath().resolve(path).normalize().toFile()
    }

    private def within(File other, Closure body) {
        File before = folder
        folder = other
        try {
            return body()
        } finally {
            folder = before
        }
    }

    private void copy(String patterns, File target, allowEmpty) {
        def from = file('.').toPath(), matcher = java.nio.file.FileSystems.default.getPathMatcher("glob:{$patterns}")
        List<File> found = []
        if (folder.exists()) folder.eachFileRecurse(groovy.io.FileType.FILES) { found << it }
        found = found.findAll { matcher.matches(from.relativize(it.toPath())) }
        if (!found && !allowEmpty) error("no file matches $patterns")
        target.mkdirs()
        found.each {
            File copy = new File(target, from.relativize(it.toPath()).toString())
            copy.parentFile.mkdirs()
            copy.bytes = it.bytes
        }
    }
}
