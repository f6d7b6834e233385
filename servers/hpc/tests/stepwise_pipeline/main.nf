// A synthetic pipeline that, like nf-core's sarek, writes the sheet for its own next step.

process STEP {
    container 'synthetic/tool:1'
    cpus 12
    memory '9000 GB'
    time '9h'
    publishDir "${params.outdir}/steps", mode: 'copy'

    input:
    tuple val(sample), path(reads, stageAs: 'reads')

    output:
    tuple val(sample), path("${sample}.txt")

    script:
    """
    cp reads ${sample}.txt
    echo ${task.executor} ${task.cpus} ${task.memory.toMega()} ${task.time.toHours()} \\
        \${SLURM_JOB_PARTITION:-here} ${params.extra} >> ${sample}.txt
    """
}

workflow {
    workflow.onError { log.error 'Pipeline failed.' }
    if (params.extra == '--invalid') {
        // As nf-schema does: a line marked ERROR, and then the reasons.
        log.error 'Validation of pipeline parameters failed!'
        error '* --extra (--invalid): not with this input'
    }
    def samples = channel.fromPath(params.input).splitCsv(header: true)
    STEP(samples.map { row -> tuple(row.sample, file(row.reads)) })
        .collectFile(keepHeader: true, skip: 1, storeDir: "${params.outdir}/csv") { sample, made ->
            ['next.csv', "sample,reads\n${sample},${params.outdir}/steps/${made.name}\n"]
        }
}
