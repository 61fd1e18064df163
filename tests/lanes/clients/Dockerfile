# The clients' images. Each follows the one that its client names or builds by default.
FROM debian-python:test AS python
# llm-sandbox upgrades pip at every start, and the lane has no index.
ENV PIP_NO_INDEX=1
CMD ["python3"]

FROM python AS servers
COPY . /opt/venv
ENV PATH=/opt/venv/bin:$PATH

FROM servers AS smolagents
EXPOSE 8888
CMD ["jupyter", "kernelgateway", "--KernelGatewayApp.ip=0.0.0.0", "--KernelGatewayApp.port=8888"]

FROM servers AS autogen-jupyter
RUN useradd --create-home --uid 1000 jovyan
USER 1000
ENV HOME=/home/jovyan
EXPOSE 8888
CMD python -m jupyter kernelgateway --KernelGatewayApp.ip=0.0.0.0 --KernelGatewayApp.port=8888 \
    --KernelGatewayApp.auth_token="$TOKEN" --JupyterWebsocketPersonality.list_kernels=true
