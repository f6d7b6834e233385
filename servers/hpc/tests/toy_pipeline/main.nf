// A synthetic pipeline, laid out as nf-core's are. A sample's file says how its task ends.

process COUNT {
    tag "${sample}"
    cpus 64
    publishDir "${params.outdir}/counts"

    input:
    tuple val(sample), path(reads)
    path index

    output:
    path "${sample}.txt"

    script:
    """
    if grep -q fail ${reads}; then echo "cannot count ${sample}" >&2; exit 3; fi
    if grep -q hang ${reads}; then echo \$\$ > pid; sleep 120 || true; fi
    if grep -q fill ${reads}; then head -c 20000000 /dev/urandom > big; sleep 120; fi
    if grep -q scribble ${reads}; then echo more >> ${reads}; fi
    echo ${params.title} ${params.site} ${task.cpus} \$(wc -l < ${reads}) \${SLURM_JOB_PARTITION:-here} > ${sample}.txt
    """
}

workflow {
    def samples = channel.fromPath(params.input).splitCsv(header: true)
    COUNT(samples.map { row -> tuple(row.sample, file(row.reads)) }, params.index ? file(params.index) : [])
}
