# What concerns a user's whole folder. Each writes what the user should hear of to its output.


rule accounting:
    input:
        plan=f"{WORK}/plan.json",
        earlier=PUBLISHED,
    output:
        f"{WORK}/accounting.txt",
    log:
        f"{WORK}/logs/accounting.log",
    localrule: True
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m perflow.workflow accounting {input.plan:q} {output:q} 2> {log:q}"


rule retention:
    input:
        plan=f"{WORK}/plan.json",
        earlier=PUBLISHED,
    output:
        f"{WORK}/retention.txt",
    log:
        f"{WORK}/logs/retention.log",
    localrule: True
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m perflow.workflow retention {input.plan:q} {output:q} 2> {log:q}"


rule compact:
    input:
        plan=f"{WORK}/plan.json",
        earlier=PUBLISHED + due("accounting", "retention"),
    output:
        f"{WORK}/compact.txt",
    log:
        f"{WORK}/logs/compact.log",
    localrule: True
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m perflow.workflow compact {input.plan:q} {output:q} 2> {log:q}"


rule regressions:
    input:
        plan=f"{WORK}/plan.json",
        earlier=PUBLISHED + due("accounting"),
    output:
        f"{WORK}/regressions.txt",
    log:
        f"{WORK}/logs/regressions.log",
    localrule: True
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m perflow.workflow regressions {input.plan:q} {output:q} 2> {log:q}"


rule digest:
    input:
        plan=f"{WORK}/plan.json",
        earlier=PUBLISHED + due("accounting"),
    output:
        f"{WORK}/digest.txt",
    log:
        f"{WORK}/logs/digest.log",
    localrule: True
    params:
        python=PYTHON,
    shell:
        "{params.python:q} -P -m perflow.workflow digest {input.plan:q} {output:q} 2> {log:q}"
