ARG BASE
FROM $BASE
WORKDIR /app
COPY . .
CMD ["sh", "main.sh"]
