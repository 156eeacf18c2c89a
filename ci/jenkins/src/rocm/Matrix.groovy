package rocm

/** One call of rocmMatrix: a plan, a branch for each cell, and a report. */
class Matrix implements Serializable {
    private static final long serialVersionUID = 1L
    /** Passed, failed, and wrong flags. Any other exit code is worth another attempt. */
    private static final List FINAL_EXIT_CODES = [0, 1, 2]

    def script
    Tool tool
    Closure checkOut
    /** Every use of an agent, with its label. An attempt at a build also has its cell, shard and stash. */
    List attempts = []

    Matrix(script, Tool tool, Closure checkOut) {
        this.script = script
        this.tool = tool
        this.checkOut = checkOut
    }

    void run() {
        List rows = []
        onAnyAgent('plan') { rows = plan() }
        Map branches = [:]
        for (List row in rows) {
            Map cell = [
                id: row[0], slug: row[1], attempts: Integer.parseInt(row[2]),
                shards: Integer.parseInt(row[3]), needsLink: row[4] == 'link', label: row[5] ?: '',
            ]
            branches[cell.id] = { runCell(cell) }
        }
        try {
            script.parallel(branches)
        } catch (InterruptedException abort) {
            reportAfterAbort()
            throw abort
        }
        onAnyAgent('report') { report(false) }
    }

    /** Finished cells may have taken hours, so report them. Wait only briefly for an agent to do it. */
    void reportAfterAbort() {
        if (!attempts.any { it.stashed }) {
            return
        }
        try {
            script.timeout(time: 5, unit: 'MINUTES') { onAnyAgent('report') { report(true) } }
        } catch (Exception failure) {
            script.echo('rocmMatrix: the finished cells could not be reported: ' + failure.toString())
        }
    }

    void onAnyAgent(String title, Closure body) {
        script.stage(tool.name + ': ' + title) {
            script.retry(count: 2, conditions: [script.agent(), script.nonresumable()]) {
                script.node(tool.options.label ?: '') {
                    attempts.add([label: tool.options.label ?: '', agent: script.env.NODE_NAME])
                    body()
                }
            }
        }
    }

    List plan() {
        checkOut.call()
        if (tool.runWithGitLogin('fetch', [:]) != 0 || tool.run('plan', [:]) != 0) {
            script.error('rocmMatrix could not plan the matrix. The reason is above.')
        }
        script.dir(tool.folder() + '/plan') { script.stash(name: tool.name + '-plan') }
        return tool.answer()
    }

    /** After its shards, a full build needs one more job, which links what they compiled. */
    void runCell(Map cell) {
        if (cell.shards == 1 || (runShards(cell) && cell.needsLink)) {
            runJob(cell + [title: cell.id])
        }
    }

    /** Returns whether all of them passed. If a last job follows, only that one needs a GPU agent. */
    boolean runShards(Map cell) {
        String label = cell.needsLink ? (tool.options.label ?: '') : cell.label
        Map branches = [:]
        for (int number = 1; number <= cell.shards; number++) {
            String shard = number + '/' + cell.shards
            Map job = cell + [
                title: cell.id + ', shard ' + shard, shard: shard,
                slug: cell.slug + '-shard-' + number, label: label,
            ]
            branches[job.title] = { runJob(job) }
        }
        Map passed = script.parallel(branches)
        return !passed.containsValue(false)
    }

    /** Builds a cell or a shard, with retries. Returns whether it passed. */
    boolean runJob(Map job) {
        List tried = []
        Integer status = null
        while (!(status in FINAL_EXIT_CODES) && tried.size() < job.attempts) {
            int number = tried.size() + 1
            Map attempt = [cell: job.id, shard: job.shard, label: job.label]
            attempt.stash = tool.name + '-' + job.slug + '-' + number
            String label = labelAvoiding(job.label, tried)
            attempts.add(attempt)
            script.stage(number == 1 ? job.title : job.title + ', attempt ' + number) {
                survivingLoss { script.node(label) { status = build(attempt) } }
            }
            tried.add(attempt.agent)
        }
        return status == 0
    }

    /** Returns the exit code. */
    int build(Map attempt) {
        attempt.agent = script.env.NODE_NAME
        checkOut.call()
        unstashPlan(tool.folder())
        int status = tool.runWithGitLogin('fetch', [cell: attempt.cell])
        if (status == 0) {
            status = tool.run('cell', [cell: attempt.cell, shard: attempt.shard])
            collect(attempt)
        }
        if (status == 1) {
            script.catchError(buildResult: 'SUCCESS', stageResult: 'FAILURE', catchInterruptions: false) {
                script.error(attempt.cell + ' failed')
            }
        }
        return status
    }

    /** Packages go straight to the artifacts, since a stash is meant for a few megabytes. */
    void collect(Map attempt) {
        script.dir(tool.folder() + '/cell') {
            script.archiveArtifacts(artifacts: tool.name + '/artifacts/**', allowEmptyArchive: true, followSymlinks: false)
            script.dir(tool.name) {
                script.stash(name: attempt.stash, includes: '*.json,logs/**', allowEmpty: true)
            }
            script.deleteDir()
        }
        attempt.stashed = true
    }

    void unstashPlan(String folder) {
        script.dir(folder + '/plan') {
            script.deleteDir()
            script.unstash(tool.name + '-plan')
        }
    }

    /**
     * Returns normally if the body fails or loses its agent, and throws only if the build is aborted.
     * A lost agent and an abort throw the same exception, and sandboxed code cannot tell them apart.
     * The conditions of the retry step can. So the body runs inside a retry whose second round is
     * empty: a lost agent leads to that round, while an abort leaves the retry as an exception.
     */
    void survivingLoss(Closure body) {
        boolean isFirstRound = true
        try {
            script.retry(count: 2, conditions: [script.agent(), script.nonresumable()]) {
                if (isFirstRound) {
                    isFirstRound = false
                    body()
                }
            }
        } catch (InterruptedException abort) {
            throw abort
        } catch (Exception failure) {
            script.echo('rocmMatrix: the agent failed: ' + failure.toString())
        }
    }

    /** Excludes the agents already tried, but only if another is known: Jenkins would wait for ever for none. */
    String labelAvoiding(String label, List tried) {
        if (!tried) {
            return label
        }
        List known = []
        if (label) {
            known += tool.optional('pipeline-utility-steps') { script.nodesByLabel(label: label) } ?: []
        }
        for (Map attempt in [] + attempts) {
            if (attempt.label == label && attempt.agent) {
                known.add(attempt.agent)
            }
        }
        if (!(known - tried)) {
            return label
        }
        List terms = label ? ['(' + label + ')'] : []
        for (String agent in tried - [null]) {
            terms.add('!"' + agent.replace('\\', '\\\\').replace('"', '\\"') + '"')
        }
        return terms.join(' && ')
    }

    void report(boolean isAborted) {
        script.dir(tool.folder() + '/incoming') {
            script.deleteDir()
            unstashPlan('.')
            for (Map item in attempts) {
                Map attempt = item
                if (attempt.stashed) {
                    script.dir(attempt.stash) { script.unstash(attempt.stash) }
                }
            }
        }
        Map details = [attempts: attempts.findAll { it.cell }, aborted: isAborted]
        if (tool.runWithGitLogin('install', [:]) != 0 || tool.run('report', details) != 0) {
            script.error('rocmMatrix could not merge the results. The reason is above.')
        }
        publish()
        tool.conclude()
    }

    void publish() {
        script.dir(tool.folder() + '/out') {
            tool.optional('junit') {
                script.junit(testResults: tool.name + '/junit.xml', skipMarkingBuildUnstable: true)
            }
            tool.optional('htmlpublisher') {
                script.publishHTML(target: [
                    reportName: tool.name, reportDir: tool.name, reportFiles: 'report.html',
                    keepAll: true, alwaysLinkToLastBuild: true, allowMissing: false,
                ])
            }
        }
    }
}
