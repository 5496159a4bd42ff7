# The sample app.
FROM node:24-slim
WORKDIR /app
COPY . .
RUN npm ci --ignore-scripts && npm run build:lib && npx nest build \
  && install -d -o node -g node /ledger
ENV NODE_ENV=production HOST=0.0.0.0 PORT=8080 LEDGER_DIR=/ledger
USER node
EXPOSE 8080
# No shell or npm in between, so that SIGTERM reaches the app and it hands over.
CMD ["node", "build/sample-app/main.js"]
