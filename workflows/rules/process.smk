# A batch's manifest lists its runs and their node files.


rule symbolize:
    input:
        manifest="batches/{batch}.json",
        nodes=node_files,
    output:
        names=directory("names/{batch}"),
    log:
        "logs/symbolize/{batch}.log",
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m perflow.process symbolize {input.manifest} {output.names} 2> {log}"


rule summarize:
    input:
        manifest="batches/{batch}.json",
        names="names/{batch}",
    output:
        tables=directory("tables/{batch}"),
    log:
        "logs/summarize/{batch}.log",
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m perflow.process summarize"
        " {input.manifest} {input.names} {output.tables} 2> {log}"


rule publish:
    input:
        manifest="batches/{batch}.json",
        tables="tables/{batch}",
    output:
        runs="published/{batch}.txt",
    log:
        "logs/publish/{batch}.log",
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -m perflow.process publish"
        " {input.manifest} {input.tables} {output.runs} 2> {log}"
