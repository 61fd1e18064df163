# A coding benchmark's task: root's repository in /testbed, and its tools and settings in /root.
ARG BASE
FROM $BASE
COPY home /root
COPY repo /testbed
WORKDIR /testbed
RUN chmod 700 /root && python3 -m venv --system-site-packages --without-pip /root/.venv && \
    git init -q && git add . && git commit -qm 'Add the mean'
