# A batch's manifest lists its runs and their node files. Those are no inputs of Snakemake's, so one
# that another workflow sets aside fails nothing. On a cluster, all but `publish` are one job.


rule symbolize:
    input:
        f"{WORK}/batches/{{batch}}.json",
    output:
        temp(directory(f"{WORK}/names/{{batch}}")),
    log:
        f"{WORK}/logs/symbolize/{{batch}}.log",
    group:
        "perflow"
    resources:
        mem_mb=growing(4000),
        runtime=growing(20),
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m perflow.workflow symbolize {input:q} {output:q} 2> {log:q}"


rule summarize:
    input:
        rules.symbolize.output,
    output:
        temp(directory(f"{WORK}/tables/{{batch}}")),
    log:
        f"{WORK}/logs/summarize/{{batch}}.log",
    group:
        "perflow"
    resources:
        mem_mb=growing(4000),
        runtime=growing(40),
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m perflow.workflow summarize {input:q} {output:q} 2> {log:q}"


rule findings:
    input:
        rules.summarize.output,
    output:
        temp(directory(f"{WORK}/findings/{{batch}}")),
    log:
        f"{WORK}/logs/findings/{{batch}}.log",
    group:
        "perflow"
    resources:
        mem_mb=growing(4000),
        runtime=growing(5),
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m perflow.workflow findings {input:q} {output:q} 2> {log:q}"


rule publish:
    input:
        rules.summarize.output,
        rules.findings.output,
    output:
        f"{WORK}/published/{{batch}}.txt",
    log:
        f"{WORK}/logs/publish/{{batch}}.log",
    localrule: True
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m perflow.workflow publish {input:q} {output:q} 2> {log:q}"
