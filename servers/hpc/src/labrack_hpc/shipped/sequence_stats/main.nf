// FASTA or FASTQ files to one table. nextflow_schema.json describes the parameters.

params.input = null
params.quality_offset = 'unset'
params.outdir = 'results'
params.python = 'python3'

process MEASURE {
    tag "${label}"
    // One bad file does not kill the tasks beside it, so a resume has their results.
    errorStrategy 'finish'

    input:
    tuple val(label), path(sequences, stageAs: 'sequences')

    output:
    path 'row.json'

    script:
    """
    '${params.python}' -P -m labrack_hpc.shipped.stats_steps measure sequences '${label}' ${params.quality_offset}
    """
}

process MERGE {
    publishDir params.outdir, mode: 'copy'

    input:
    path rows, stageAs: 'rows/row*.json'

    output:
    path 'sequence_stats.tsv'

    script:
    """
    '${params.python}' -P -m labrack_hpc.shipped.stats_steps merge rows
    """
}

workflow {
    // labrack stages a session's files under inputs/ and a lab's under lab/, beside it. So this
    // label is the user's own path.
    def inputs = workflow.launchDir.resolve('inputs')
    def labelled = channel.fromPath(params.input, checkIfExists: true)
        .unique()
        .map { sequences -> tuple(inputs.relativize(sequences).toString().replaceFirst('^[.][.]/', '/'), sequences) }
    MERGE(MEASURE(labelled).collect(sort: true))
}
